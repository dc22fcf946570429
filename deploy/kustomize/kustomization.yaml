# Mirrors the whole cluster into Eureka, from the namespace svcmirror. Set the URL and the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - svcmirror.yaml
images:
  - name: svcmirror
    newName: svcmirror
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: svcmirror
        namespace: svcmirror
      spec:
        template:
          spec:
            containers:
              - name: svcmirror
                env:
                  - name: SVCMIRROR_TO_EUREKA
                    value: http://eureka.example.com:8761/eureka
