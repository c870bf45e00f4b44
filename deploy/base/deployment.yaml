apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostler
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hostler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hostler}
    spec:
      serviceAccountName: hostler
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: hostler}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hostler
          image: hostler
          args: [serve, --in-cluster, "--listen=:8259", --config=/etc/hostler/hostler.toml]
          ports:
            - {name: http, containerPort: 8259}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/hostler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: hostler-config}
