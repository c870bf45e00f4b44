# Step 3: schedule every pod, whenever Hostler holds kube-scheduler's Lease.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../second
configMapGenerator:
  - name: hostler-config
    namespace: kube-system
    behavior: replace
    files:
      - hostler.toml
patches:
  - target: {kind: Role, name: hostler-lease}
    patch: |
      - {op: add, path: /rules/0/resourceNames/-, value: kube-scheduler}
