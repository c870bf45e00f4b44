# What is added to the saved cluster.
apiVersion: v1
kind: Pod
metadata: {name: urgent}
spec:
  priorityClassName: urgent
  containers: [{name: main, image: "app:1", resources: {requests: {cpu: 6}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: licensed}
spec:
  tolerations: [{key: gpu, operator: Exists}]
  containers: [{name: main, image: "app:1", resources: {limits: {cpu: 200m, example.com/licence: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: heedless}
spec:
  schedulerName: bare
  containers: [{name: main, image: "app:1", resources: {requests: {cpu: 1, memory: 20Gi}}}]
