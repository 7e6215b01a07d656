apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# No `namespace`: it would also move the Roles that belong in kube-system and kube-public.
resources: [namespace.yaml, rbac.yaml, certificates.yaml, deployment.yaml]
