# Three nodes and two workloads, to try the commands on. One replica of web stays pending.
apiVersion: v1
kind: Node
metadata:
  name: hydro
  labels: {kubernetes.io/hostname: hydro, example.com/carbon-g-per-kwh: "20"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gas
  labels: {kubernetes.io/hostname: gas, example.com/carbon-g-per-kwh: "350"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: coal
  labels: {kubernetes.io/hostname: coal, example.com/carbon-g-per-kwh: "900"}
spec:
  taints: [{key: dedicated, value: batch, effect: NoSchedule}]
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
    - {name: db, image: "postgres:17", resources: {requests: {cpu: "2", memory: 8Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: "nginx:1.27", resources: {requests: {cpu: "1", memory: 1Gi}}}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
