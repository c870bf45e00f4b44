# Two racks of two GPU nodes. A gang runs in the first, and one small pod in the second.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: network}
spec:
  levels: [{nodeLabel: block}, {nodeLabel: rack}]
---
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {block: east, rack: a}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: a2
  labels: {block: east, rack: a}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: b1
  labels: {block: east, rack: b}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata:
  name: b2
  labels: {block: east, rack: b}
status:
  allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-1
  annotations: {hostler/gang: sweep, hostler/gang-min-member: "2"}
spec:
  nodeName: a1
  containers: [{name: main, image: "sweep:1", resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-2
  annotations: {hostler/gang: sweep, hostler/gang-min-member: "2"}
spec:
  nodeName: a2
  containers: [{name: main, image: "sweep:1", resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: notebook}
spec:
  nodeName: b1
  containers: [{name: main, image: "notebook:1", resources: {limits: {nvidia.com/gpu: 1}}}]
