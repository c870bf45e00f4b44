# Each Node is the template of a group.
apiVersion: v1
kind: Node
metadata:
  name: small
  labels: {topology.kubernetes.io/zone: east}
  annotations: {hostler/price: "0.19", hostler/max-count: "10"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: large
  labels: {topology.kubernetes.io/zone: east}
  annotations: {hostler/price: "0.68", hostler/max-count: "2"}
status:
  allocatable: {cpu: "16", memory: 32Gi, pods: "110"}
