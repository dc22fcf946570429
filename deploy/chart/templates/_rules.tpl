{{/* The rules for each purpose. One that no flow needs renders as nothing. */}}

{{- define "svcmirror.eventRule" }}
- {apiGroups: [""], resources: [events], verbs: [create, patch, list]}
{{- end }}

{{- define "svcmirror.addressMode" }}
{{- index .Values.options "address-mode" | default "pod" | toString | trim | lower }}
{{- end }}

{{- define "svcmirror.watchRules" }}
{{- $options := .Values.options }}
{{- $exports := include "svcmirror.exports" . }}
{{- if or $exports (index $options "consul-agent") }}
- {apiGroups: [""], resources: [services, pods], verbs: [list, watch]}
{{- else if include "svcmirror.importRules" . }}
{{- /* To tell this cluster's Pods from the instances to import. */}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}
{{- if $exports }}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- if index $options "readiness-gates" }}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- end }}
{{- if or .Values.rbac.ingresses (eq (include "svcmirror.addressMode" .) "ingress") }}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
{{- end }}
{{- if or .Values.rbac.gateways (eq (include "svcmirror.addressMode" .) "gateway") }}
- {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, grpcroutes], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- if index $options "transcode-grpc" }}
{{- $route := index $options "grpc-route" | default "auto" }}
- {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments/finalizers], verbs: [update]}
- {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [get, list, watch, create, patch, delete]}
{{- if ne $route "indirect" }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
{{- if ne $route "direct" }}
- {apiGroups: [""], resources: [services], verbs: [create, delete]}
{{- end }}
{{- if index $options "use-ingress" }}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, create, delete]}
{{- end }}
{{- end }}
{{- if or $exports (index $options "consul-agent") (index $options "transcode-grpc") }}
{{- include "svcmirror.eventRule" . }}
{{- end }}
{{- end }}

{{- define "svcmirror.clusterRules" }}
{{- $options := .Values.options }}
{{- if or .Values.rbac.nodes (index $options "consul-agent") (index $options "readiness-gates") (has (include "svcmirror.addressMode" .) (list "node-port" "by-type")) }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- end }}
{{- /* A route's Gateway is usually in another namespace. */}}
{{- if and (include "svcmirror.exports" .) (or .Values.rbac.gateways (eq (include "svcmirror.addressMode" .) "gateway")) }}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [list, watch]}
{{- end }}
{{- $watchesAll := and (not $options.namespace) (include "svcmirror.watchRules" .) }}
{{- $named := empty $options.owner | ternary (list "kube-system") list }}
{{- /* To warn of one that is missing. That alone is not worth a ClusterRole. */}}
{{- if or $named $watchesAll }}
{{- $named = concat $named (index $options "exclude-namespace" | default list) }}
{{- if include "svcmirror.importRules" . }}
{{- $named = append $named (index $options "import-namespace" | default "istio-system") }}
{{- end }}
{{- end }}
{{- with $named }}
- {apiGroups: [""], resources: [namespaces], resourceNames: {{ uniq . | toStrings | toJson }}, verbs: [get]}
{{- end }}
{{- if not $options.namespace }}
{{- include "svcmirror.watchRules" . }}
{{- /* To keep clear of other namespaces' addresses. Nor is that worth a ClusterRole. */}}
{{- if and $named (contains "serviceentries" (include "svcmirror.importRules" .)) }}
- {apiGroups: [networking.istio.io], resources: [serviceentries], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}

{{- define "svcmirror.importRules" }}
{{- $options := .Values.options }}
{{- if include "svcmirror.imports" . }}
{{- if eq (index $options "import-as" | default "") "service" }}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch, create, patch, delete]}
{{- else }}
- {apiGroups: [networking.istio.io], resources: [serviceentries], verbs: [get, list, watch, create, patch, delete]}
{{- end }}
{{- include "svcmirror.eventRule" . }}
{{- end }}
{{- end }}

{{/* RBAC cannot limit `create` by name. */}}
{{- define "svcmirror.leaseRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames:
  {{- range $shard := until (int .Values.shards) }}
    - {{ index $.Values.options "lease-name" | default (printf "svcmirror-%s-%d" (include "svcmirror.installation" $) $shard) }}
  {{- end }}
{{- end }}
