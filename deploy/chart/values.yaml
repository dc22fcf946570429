# svcmirror's own options, without their dashes. At least one must name a flow. The chart grants
# only the rights that they need: cluster-wide, or in each of `namespace` if that is set.
options: {}
#  to-eureka: http://eureka.example.com:8761/eureka
#  namespace: [shop]
#  name-owner: ["payment-*=prod", "web=prod,canary"]

# Credentials, from a Secret that exists already. Each entry of `files` gives an option one of the
# Secret's keys as its file.
secret:
  name: ""
  files: {}
#    eureka-credentials-file: eureka
#    consul-token-file: consul-token

image:
  repository: svcmirror
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2  # Of each shard: one leads, the others stand by.
shards: 1

# For up to 10,000 instances in a shard; docs/performance.md has other sizes. There is no CPU limit,
# since throttling would delay withdrawals.
resources:
  requests:
    cpu: 400m
    memory: 192Mi
  limits:
    memory: 512Mi

rbac:
  create: true
  # Nodes are granted when the options need them. Set this if Services ask for node-port or
  # by-type in their own annotations.
  nodes: false
  # The same for the address modes ingress and gateway.
  ingresses: false
  gateways: false

serviceAccount:
  create: true
  name: ""
  annotations: {}

disruptionBudget: true

extraEnv: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}  # Default: a shard's replicas prefer different Nodes.
