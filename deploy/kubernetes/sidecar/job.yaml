# A job whose pod has a daemon of its own. Put your trainer in place of the container `worker`.
apiVersion: batch/v1
kind: Job
metadata:
  name: meshplan-example
spec:
  template:
    metadata:
      labels: {meshplan/daemon: "true"}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        supplementalGroups: [65532]
      initContainers:
        - name: meshpland
          image: meshplan
          restartPolicy: Always # a sidecar: up before the worker, and stopped after it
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
            # Everyone may write to an emptyDir, and a worker of another user trusts no socket in
            # such a place. So the daemon makes a directory in it, and the worker mounts only that.
            - {name: meshplan-socket, mountPath: /run}
            - {name: meshplan-store, mountPath: /etc/meshplan, readOnly: true}
      containers:
        - name: worker
          image: meshplan
          command: [meshplan, stats]
          env: [{name: MESHPLAN_SOCKET, value: /run/meshplan/meshplan.sock}]
          volumeMounts: [{name: meshplan-socket, mountPath: /run/meshplan, subPath: meshplan}]
      volumes:
        - name: meshplan-socket
          emptyDir: {medium: Memory}
        - name: meshplan-store
          secret: {secretName: meshplan-store}
