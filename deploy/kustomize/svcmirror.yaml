# Made from the chart by scripts/render-deploy. Change it with a kustomize patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: svcmirror:svcmirror:cluster
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  resourceNames:
  - kube-system
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - services
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
  - patch
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: svcmirror:svcmirror:cluster
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: svcmirror:svcmirror:cluster
subjects:
- kind: ServiceAccount
  name: svcmirror
  namespace: svcmirror
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: svcmirror
  namespace: svcmirror
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
    svcmirror/shard: '0'
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: svcmirror
      app.kubernetes.io/instance: svcmirror
      svcmirror/shard: '0'
  template:
    metadata:
      labels:
        app.kubernetes.io/name: svcmirror
        app.kubernetes.io/instance: svcmirror
        svcmirror/shard: '0'
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state
    spec:
      serviceAccountName: svcmirror
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: svcmirror
        image: svcmirror:0.1.0
        imagePullPolicy: IfNotPresent
        env:
        - name: XDG_STATE_HOME
          value: /var/lib/svcmirror
        - name: SVCMIRROR_ADMIN_LISTEN
          value: 127.0.0.1:8081
        - name: SVCMIRROR_INSTALLATION
          value: svcmirror
        - name: SVCMIRROR_LEADER_ELECT
          value: 'true'
        - name: SVCMIRROR_LEASE_NAMESPACE
          value: svcmirror
        - name: SVCMIRROR_LISTEN
          value: :8080
        - name: SVCMIRROR_SHARD
          value: '0'
        - name: SVCMIRROR_SHARDS
          value: '1'
        - name: SVCMIRROR_TO_EUREKA
          value: http://eureka.example.com:8761/eureka
        ports:
        - name: http
          containerPort: 8080
        startupProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 192Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: state
          mountPath: /var/lib/svcmirror
      volumes:
      - name: state
        emptyDir:
          sizeLimit: 1Mi
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: svcmirror
                  app.kubernetes.io/instance: svcmirror
                  svcmirror/shard: '0'
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: svcmirror
  namespace: svcmirror
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
    svcmirror/shard: '0'
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: svcmirror
      app.kubernetes.io/instance: svcmirror
      svcmirror/shard: '0'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: svcmirror:svcmirror:lease
  namespace: svcmirror
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - update
  resourceNames:
  - svcmirror-svcmirror-0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: svcmirror:svcmirror:lease
  namespace: svcmirror
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: svcmirror:svcmirror:lease
subjects:
- kind: ServiceAccount
  name: svcmirror
  namespace: svcmirror
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: svcmirror
  namespace: svcmirror
  labels:
    app.kubernetes.io/name: svcmirror
    app.kubernetes.io/instance: svcmirror
