apiVersion: v1
kind: Namespace
metadata:
  name: svcmirror
  labels:
    pod-security.kubernetes.io/enforce: restricted
