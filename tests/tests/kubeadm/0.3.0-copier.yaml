# What `certificate serve` of 0.3.0 created.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: http01-proxy-copier
  namespace: kube-system
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
    app.kubernetes.io/name: http01-proxy-copier
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: http01-proxy-copier}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: http01-proxy-copier}
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      tolerations: [{operator: Exists}]
      containers:
      - name: copier
        image: registry.example.com/http01-proxy:0.3.0
        imagePullPolicy: IfNotPresent
        command: [proxy-operator, copier, run]
        args: [--from=/secret, --to=/node, --host=api.cluster.example]
        startupProbe:
          exec: {command: [proxy-operator, copier, status, --to=/node]}
          periodSeconds: 1
          failureThreshold: 600
          timeoutSeconds: 5
        readinessProbe:
          exec: {command: [proxy-operator, copier, status, --to=/node]}
          periodSeconds: 30
          failureThreshold: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 1m, memory: 8Mi}
          limits: {memory: 64Mi}
        securityContext:
          runAsUser: 0
          runAsGroup: 0
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
          seccompProfile: {type: RuntimeDefault}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: secret, mountPath: /secret, readOnly: true}
        - {name: node, mountPath: /node}
      volumes:
      - name: secret
        secret: {secretName: api-certificate, defaultMode: 256, optional: true}
      - name: node
        hostPath: {path: /etc/kubernetes/pki/http01-proxy, type: DirectoryOrCreate}
