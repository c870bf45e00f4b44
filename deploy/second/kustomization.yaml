# Step 2: schedule the pods that have schedulerName: hostler.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - writing.yaml
