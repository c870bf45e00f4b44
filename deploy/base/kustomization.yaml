# What every step shares. It grants no write, so apply one of the folders beside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - reading.yaml
  - deployment.yaml
configMapGenerator:
  - name: hostler-config
    files:
      - hostler.toml
images:
  - name: hostler
    newName: registry.example/hostler # where you pushed the image
    newTag: 0.1.0
