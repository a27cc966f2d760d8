apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../store, job.yaml]
images:
  - {name: meshplan, newTag: 0.1.0}
