# Hostler beside the default scheduler. docs/operating.md has the steps before and after this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - second
