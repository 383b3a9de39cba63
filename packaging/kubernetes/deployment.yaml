apiVersion: apps/v1
kind: Deployment
metadata:
  name: manyshake
spec:
  replicas: 3
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: manyshake
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # Above `drain_delay` and `shutdown` together.
      terminationGracePeriodSeconds: 50
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
        sysctls:
          - name: net.ipv4.ip_unprivileged_port_start
            value: "443"
      containers:
        - name: manyshake
          image: manyshake
          args: [serve, --config, /etc/manyshake/manyshake.toml]
          env:
            - name: WORKERS
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          ports:
            - { name: https, containerPort: 443, protocol: TCP }
            - { name: http3, containerPort: 443, protocol: UDP }
            - { name: admin, containerPort: 9090, protocol: TCP }
          readinessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # With no subPath, so that a renewed Secret reaches the running server.
          volumeMounts:
            - { name: config, mountPath: /etc/manyshake, readOnly: true }
            - { name: tls, mountPath: /etc/manyshake-tls, readOnly: true }
            - { name: tickets, mountPath: /etc/manyshake-tickets, readOnly: true }
      volumes:
        - name: config
          configMap: { name: manyshake }
        - name: tls
          secret: { secretName: manyshake-tls, defaultMode: 0440 }
        - name: tickets
          secret: { secretName: manyshake-tickets, defaultMode: 0440 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: manyshake
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: manyshake
