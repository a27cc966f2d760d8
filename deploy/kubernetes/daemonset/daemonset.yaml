# One daemon on each node. A worker's pod mounts the host's /run/meshplan, sets MESHPLAN_SOCKET and
# has 65532 among its supplementalGroups.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: meshpland
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: meshpland}
  template:
    metadata:
      labels: {app.kubernetes.io/name: meshpland, meshplan/daemon: "true"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      initContainers:
        # The kubelet makes a host directory for root alone to write.
        - name: own-socket-directory
          image: meshplan
          command: [chown, "65532:65532", /run/meshplan]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts: [{name: meshplan-socket, mountPath: /run/meshplan}]
      containers:
        - name: meshpland
          image: meshplan
          envFrom: [{configMapRef: {name: meshpland}}]
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe:
            exec: {command: [meshplan, health]}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            exec: {command: [meshplan, health]}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: meshplan-socket, mountPath: /run/meshplan}
            - {name: meshplan-store, mountPath: /etc/meshplan, readOnly: true}
      volumes:
        - name: meshplan-socket
          hostPath: {path: /run/meshplan, type: DirectoryOrCreate}
        - name: meshplan-store
          secret: {secretName: meshplan-store}
