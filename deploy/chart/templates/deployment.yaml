{{- range $shard := until (int .Values.shards) }}
{{- $this := dict "root" $ "shard" $shard }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "svcmirror.shardName" $this }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "svcmirror.shardLabels" $this | nindent 4 }}
spec:
  replicas: {{ $.Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "svcmirror.shardLabels" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "svcmirror.shardLabels" $this | nindent 8 }}
        {{- with $.Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      # By default the cluster autoscaler may not drain a Node for a Pod that has an emptyDir.
      {{- $evictable := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "state" }}
      annotations: {{- merge (dict) ($.Values.podAnnotations | default dict) $evictable | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "svcmirror.serviceAccount" $ }}
      enableServiceLinks: false
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- include "svcmirror.override" (list $restricted $.Values.podSecurityContext) | nindent 8 }}
      containers:
        - name: svcmirror
          image: {{ include "svcmirror.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          env:
            - {name: XDG_STATE_HOME, value: /var/lib/svcmirror}
            {{- with $.Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
            {{- include "svcmirror.env" $this | trim | nindent 12 }}
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml $.Values.resources | nindent 12 }}
          {{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- include "svcmirror.override" (list $restricted $.Values.securityContext) | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/svcmirror}
            {{- if $.Values.secret.name }}
            - {name: secret, mountPath: /etc/svcmirror, readOnly: true}
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        # Remembers the cluster's identity, for a container that restarts while the API server is down.
        - name: state
          emptyDir: {sizeLimit: 1Mi}
      {{- with $.Values.secret.name }}
        - name: secret
          secret:
            secretName: {{ . }}
      {{- end }}
        {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with $.Values.topologySpreadConstraints }}
      {{- $shardsPods := dict "matchLabels" (include "svcmirror.shardLabels" $this | fromYaml) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ include "svcmirror.override" (list (dict "labelSelector" $shardsPods) .) | indent 10 | trim }}
        {{- end }}
      {{- end }}
      affinity:
        {{- if $.Values.affinity }}
        {{- toYaml $.Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "svcmirror.shardLabels" $this | nindent 20 }}
        {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with $.Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $.Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- if $.Values.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "svcmirror.shardName" $this }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "svcmirror.shardLabels" $this | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "svcmirror.shardLabels" $this | nindent 6 }}
{{- end }}
{{- end }}
