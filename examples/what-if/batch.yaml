# More than the cluster has room for.
apiVersion: apps/v1
kind: Deployment
metadata: {name: render}
spec:
  replicas: 8
  selector: {matchLabels: {app: render}}
  template:
    metadata: {labels: {app: render}}
    spec:
      containers: [{name: render, image: "render:1", resources: {requests: {cpu: "3", memory: 6Gi}}}]
