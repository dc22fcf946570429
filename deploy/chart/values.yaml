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
  digest: ""  # sha256:..., which then decides what is pulled.
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2  # Of each shard: one leads, the others stand by.
shards: 1

# For up to 10,000 instances; docs/performance.md has other sizes. There is no CPU limit,
# since throttling would delay withdrawals.
resources:
  requests:
    cpu: 100m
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

# Bound to 127.0.0.1 in the Pod, so only `kubectl port-forward` reaches it.
statusPage:
  enabled: true
  port: 8081

# Adds the gate svcmirror/registered to new Pods in the namespaces that are labelled
# svcmirror/readiness-gate=enabled. Needs options.readiness-gates; see docs/rollouts.md.
injectReadinessGate: false

# These three need the Prometheus Operator, or Grafana's dashboard sidecar. `labels` are those by
# which it selects objects.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:  # The rules of deploy/alerts.yaml.
  enabled: false
  labels: {}
dashboard:
  enabled: false
  labels: {}  # Default: grafana_dashboard: "1".
  annotations: {}

# Admits only connections to the port of the probes and metrics.
networkPolicy:
  enabled: false
  metricsFrom: []  # NetworkPolicy peers. Default: anyone.
  # NetworkPolicy rules for the API server, the registries and gRPC servers; DNS is added.
  # Default: egress is not limited.
  egress: []

# Fields that replace those of the `restricted` security standard, which the chart sets.
# On OpenShift, which chooses the user, set both of these to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
securityContext: {}  # The container's.

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []  # One without a labelSelector spreads each shard's replicas.
affinity: {}  # Default: a shard's replicas prefer different Nodes.
