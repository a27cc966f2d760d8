apiVersion: apps/v1
kind: Deployment
metadata:
  name: meshplan-store
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: meshplan-store}
  template:
    metadata:
      labels: {app.kubernetes.io/name: meshplan-store}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8
          # Nothing is saved: a lost plan is made again. Standard input keeps the password out of
          # the process list.
          command:
            - bash
            - -c
            - >-
              exec valkey-server - --save '' --maxmemory 768mb --maxmemory-policy allkeys-lru
              < <(echo "requirepass \"$PASSWORD\"")
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: meshplan-store, key: password}
          ports: [{name: valkey, containerPort: 6379}]
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: meshplan-store
spec:
  selector: {app.kubernetes.io/name: meshplan-store}
  ports: [{name: valkey, port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: meshplan-store
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: meshplan-store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {meshplan/daemon: "true"}
      ports: [{port: 6379}]
