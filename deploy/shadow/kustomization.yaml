# Step 1: judge the default scheduler's bindings, with no right to write.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
replicas:
  - {name: hostler, count: 1}
patches:
  - target: {kind: Deployment, name: hostler}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shadow}
