{{- if .Values.injectReadinessGate }}
{{- $options := .Values.options }}
{{- if not (index $options "readiness-gates") }}
{{- fail "injectReadinessGate needs options.readiness-gates=true: nobody would open the gates" }}
{{- end }}
{{- $apiVersion := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}
{{- $apiVersion = . }}
{{- end }}
{{- end }}
{{- if not $apiVersion }}
{{- fail "injectReadinessGate needs MutatingAdmissionPolicy, which this cluster does not serve: list the gate in your Pod templates instead. With `helm template`, pass --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- $name := printf "%s.%s" (include "svcmirror.name" .) .Release.Namespace }}
{{- $unwatched := index $options "exclude-namespace" | default list }}
{{- if not $options.namespace }}
{{- $unwatched = append $unwatched "kube-system" }}
{{- end }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "svcmirror.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore  # A Pod without the gate is better than no Pod.
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    # Only where this release would open the gate.
    namespaceSelector:
      matchExpressions:
        - {key: svcmirror/readiness-gate, operator: In, values: [enabled]}
        {{- with $options.namespace }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toStrings . | toJson }}}
        {{- end }}
        {{- with $unwatched }}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toStrings . | toJson }}}
        {{- end }}
    objectSelector:
      matchExpressions:
        - {key: svcmirror/readiness-gate, operator: NotIn, values: [disabled]}
        # svcmirror's own Pods must not wait for svcmirror.
        - {key: app.kubernetes.io/name, operator: NotIn, values: [svcmirror]}
  matchConditions:
    - name: lacks-the-gate
      expression: >-
        !has(object.spec.readinessGates) ||
        !object.spec.readinessGates.exists(gate, gate.conditionType == "svcmirror/registered")
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.readinessGates)
          ? [JSONPatch{op: "add", path: "/spec/readinessGates/-", value: {"conditionType": "svcmirror/registered"}}]
          : [JSONPatch{op: "add", path: "/spec/readinessGates", value: [{"conditionType": "svcmirror/registered"}]}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "svcmirror.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
