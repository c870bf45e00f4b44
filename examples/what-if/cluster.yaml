# Four nodes in two zones, their pods, and a budget that lets one replica of web go at a time.
apiVersion: v1
kind: Node
metadata:
  name: east-1
  labels: {kubernetes.io/hostname: east-1, topology.kubernetes.io/zone: east}
  annotations: {hostler/price: "0.19"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: east-2
  labels: {kubernetes.io/hostname: east-2, topology.kubernetes.io/zone: east}
  annotations: {hostler/price: "0.19"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-1
  labels: {kubernetes.io/hostname: west-1, topology.kubernetes.io/zone: west}
  annotations: {hostler/price: "0.19"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: west-2
  labels: {kubernetes.io/hostname: west-2, topology.kubernetes.io/zone: west}
  annotations: {hostler/price: "0.38"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: east-1
  containers: [{name: web, image: "web:1", resources: {requests: {cpu: "1", memory: 2Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: east-2
  containers: [{name: web, image: "web:1", resources: {requests: {cpu: "1", memory: 2Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-3
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: west-1
  containers: [{name: web, image: "web:1", resources: {requests: {cpu: "1", memory: 2Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: queue-1
  labels: {app: queue}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: queue, controller: true}]
spec:
  nodeName: east-1
  containers: [{name: queue, image: "queue:1", resources: {requests: {cpu: "2", memory: 4Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: search-1
  labels: {app: search}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search, controller: true}]
spec:
  nodeName: west-2
  containers: [{name: search, image: "search:1", resources: {requests: {cpu: "3", memory: 8Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
