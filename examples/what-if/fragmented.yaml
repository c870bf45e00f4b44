# Four nodes in two racks, each with a few GPUs in use, and a gang that needs two whole nodes of one rack.
apiVersion: v1
kind: Node
metadata:
  name: a-1
  labels: {kubernetes.io/hostname: a-1, rack: a}
status:
  allocatable: {cpu: 96, memory: 768Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: a-2
  labels: {kubernetes.io/hostname: a-2, rack: a}
status:
  allocatable: {cpu: 96, memory: 768Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {kubernetes.io/hostname: b-1, rack: b}
status:
  allocatable: {cpu: 96, memory: 768Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: b-2
  labels: {kubernetes.io/hostname: b-2, rack: b}
status:
  allocatable: {cpu: 96, memory: 768Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: serve}
spec:
  replicas: 5
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-1
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: a-1
  containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-2
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: a-1
  containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-3
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: a-2
  containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-4
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: b-1
  containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-5
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, controller: true}]
spec:
  nodeName: b-2
  containers: [{name: main, image: "serve:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 2
  template:
    metadata:
      annotations: {hostler/gang: train, hostler/gang-min-member: "2", hostler/gang-topology-key: rack}
    spec:
      restartPolicy: Never
      containers: [{name: worker, image: "train:1", resources: {limits: {nvidia.com/gpu: 8}}}]
