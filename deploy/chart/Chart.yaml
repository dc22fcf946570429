apiVersion: v2
name: svcmirror
description: Keeps Kubernetes, service registries and Istio in step
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.22.0-0"
