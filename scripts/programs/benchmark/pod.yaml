# A Deployment's Pod, as its ReplicaSet makes it and its kubelet leaves it. With the API server's
# defaults and managedFields it comes to about 8 KiB of JSON. storage.py says which values vary.
apiVersion: v1
kind: Pod
metadata:
  namespace: tmpl
  name: tmpl-00000-hashhashha-serial
  generateName: tmpl-00000-hashhashha-
  labels: {app: tmpl-00000, version: v1, pod-template-hash: hashhashha}
  annotations:
    checksum/config: 5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef
    cni.projectcalico.org/podIP: 10.255.255.255/32
    cni.projectcalico.org/podIPs: 10.255.255.255/32
    kubectl.kubernetes.io/restartedAt: "2025-01-01T00:00:00Z"
    prometheus.io/path: /actuator/prometheus
    prometheus.io/port: "8080"
    prometheus.io/scrape: "true"
  ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: tmpl-00000-hashhashha
      uid: 0b5e7c1a-52d4-4c1e-9a37-00hashhashha
      controller: true
      blockOwnerDeletion: true
spec:
  nodeName: node-0000
  serviceAccountName: tmpl-00000
  securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
  containers:
    - name: app
      image: registry.example.com/tmpl/tmpl-00000:1.42.0
      ports: [{name: http, containerPort: 8080}]
      env:
        - {name: SPRING_PROFILES_ACTIVE, value: production}
        - {name: JAVA_TOOL_OPTIONS, value: "-XX:MaxRAMPercentage=75 -XX:+ExitOnOutOfMemoryError"}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: tmpl-00000, key: password}}}
      resources: &resources
        requests: {cpu: 250m, memory: 512Mi}
        limits: {memory: 1Gi}
      livenessProbe: {httpGet: {path: /actuator/health/liveness, port: http}}
      readinessProbe: {httpGet: {path: /actuator/health/readiness, port: http}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: &mounts
        - {name: config, mountPath: /config, readOnly: true}
        - {name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
  volumes:
    - {name: config, configMap: {name: tmpl-00000}}
    - name: kube-api-access
      projected:
        sources:
          - serviceAccountToken: {path: token, expirationSeconds: 3607}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
status:
  phase: Running
  startTime: &started "2025-01-01T00:00:00Z"
  hostIP: 10.0.0.1
  hostIPs: [{ip: 10.0.0.1}]
  podIP: 10.255.255.255
  podIPs: [{ip: 10.255.255.255}]
  conditions:
    - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: *started}
    - {type: Initialized, status: "True", lastTransitionTime: *started}
    - {type: Ready, status: "True", lastTransitionTime: *started}
    - {type: ContainersReady, status: "True", lastTransitionTime: *started}
    - {type: PodScheduled, status: "True", lastTransitionTime: *started}
  containerStatuses:
    - name: app
      ready: true
      started: true
      restartCount: 0
      state: {running: {startedAt: *started}}
      image: registry.example.com/tmpl/tmpl-00000:1.42.0
      imageID: registry.example.com/tmpl/tmpl-00000@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      containerID: containerd://60303ae22b998861bce3b28f33eec1be758a213c86c93c076dbe9f558c11c752
      resources: *resources
      volumeMounts: *mounts
