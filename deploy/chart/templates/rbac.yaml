{{/* A role and its binding: in .namespace, or cluster-wide without one. */}}
{{- define "svcmirror.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s:%s:%s" .root.Release.Namespace (include "svcmirror.name" .root) .purpose }}
{{- with include (printf "svcmirror.%sRules" .purpose) .root | trim }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "svcmirror.labels" $.root | nindent 4 }}
rules: {{- . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "svcmirror.labels" $.root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "svcmirror.serviceAccount" $.root }}
    namespace: {{ $.root.Release.Namespace }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $options := .Values.options }}
{{- include "svcmirror.grant" (dict "root" . "purpose" "cluster") }}
{{- range $options.namespace | default list | uniq }}
{{- include "svcmirror.grant" (dict "root" $ "purpose" "watch" "namespace" .) }}
{{- end }}
{{- include "svcmirror.grant" (dict "root" . "purpose" "import" "namespace" (index $options "import-namespace" | default "istio-system")) }}
{{- include "svcmirror.grant" (dict "root" . "purpose" "lease" "namespace" (index $options "lease-namespace" | default .Release.Namespace)) }}
{{- end }}
