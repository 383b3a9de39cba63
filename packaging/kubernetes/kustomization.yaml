apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
# The map's name holds a hash of the file, so a change replaces the pods one by one.
configMapGenerator:
  - name: manyshake
    files:
      - manyshake.toml
images:
  - name: manyshake
    newName: registry.example.com/manyshake
    newTag: 0.1.0
