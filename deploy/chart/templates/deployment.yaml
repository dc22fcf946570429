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
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "svcmirror.serviceAccount" $ }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: svcmirror
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          env:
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with $.Values.secret.name }}
          volumeMounts:
            - {name: secret, mountPath: /etc/svcmirror, readOnly: true}
      volumes:
        - name: secret
          secret:
            secretName: {{ . }}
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
