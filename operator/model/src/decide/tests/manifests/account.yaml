apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator
    app.kubernetes.io/name: http01-proxy-agent
    app.kubernetes.io/part-of: http01-proxy
  name: http01-proxy-agent
  ownerReferences:
  - apiVersion: http01-proxy.io/v1alpha1
    controller: true
    kind: HTTP01Proxy
    name: default
    uid: "1234"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator
    app.kubernetes.io/name: http01-proxy-agent
    app.kubernetes.io/part-of: http01-proxy
  name: cert-manager-http01-proxy
  ownerReferences:
  - apiVersion: http01-proxy.io/v1alpha1
    controller: true
    kind: HTTP01Proxy
    name: default
    uid: "1234"
spec:
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: proxy-operator
        app.kubernetes.io/name: http01-proxy-agent
        app.kubernetes.io/part-of: http01-proxy
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            - matchExpressions:
              - key: node-role.kubernetes.io/master
                operator: Exists
      automountServiceAccountToken: false
      containers:
      - args:
        - --api-vip=192.0.2.1
        - --host=api.example.com
        - --account=pending
        - --port=8888
        - --ingress-port=80
        - --steering=tc
        - --log-level=info
        - --log-format=text
        - --flood-guard=on
        - --source-rate=16
        - --source-burst=256
        - --total-rate=200
        - --total-burst=2048
        - --admin-address=[$(NODE_IP)]:9780
        command:
        - proxy-agent
        - run
        env:
        - name: NODE_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.hostIP
        - name: HTTP01_PROXY_ADMIN_SOCKET
          value: /run/http01-proxy/admin.sock
        image: registry.example.com/http01-proxy:1
        imagePullPolicy: IfNotPresent
        livenessProbe:
          exec:
            command:
            - proxy-agent
            - status
          failureThreshold: 3
          periodSeconds: 60
          timeoutSeconds: 5
        name: agent
        readinessProbe:
          exec:
            command:
            - proxy-agent
            - status
          failureThreshold: 3
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          limits:
            cpu: 500m
            memory: 64Mi
          requests:
            cpu: 5m
            memory: 16Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - BPF
            - NET_ADMIN
            - PERFMON
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: true
          runAsUser: 65532
          seccompProfile:
            type: RuntimeDefault
        startupProbe:
          exec:
            command:
            - proxy-agent
            - status
          failureThreshold: 60
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /run/http01-proxy
          name: admin
      enableServiceLinks: false
      hostNetwork: true
      priorityClassName: system-cluster-critical
      serviceAccountName: http01-proxy-agent
      terminationGracePeriodSeconds: 15
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 1Mi
        name: admin
  updateStrategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator
    app.kubernetes.io/name: http01-proxy-agent
    app.kubernetes.io/part-of: http01-proxy
  name: http01-proxy-agent-allow
  ownerReferences:
  - apiVersion: http01-proxy.io/v1alpha1
    controller: true
    kind: HTTP01Proxy
    name: default
    uid: "1234"
spec:
  ingress:
  - ports:
    - port: 80
      protocol: TCP
    - port: 9780
      protocol: TCP
  podSelector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-agent
  policyTypes:
  - Ingress
  - Egress
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator
    app.kubernetes.io/name: http01-proxy-agent
    app.kubernetes.io/part-of: http01-proxy
  name: http01-proxy-agent-deny-all
  ownerReferences:
  - apiVersion: http01-proxy.io/v1alpha1
    controller: true
    kind: HTTP01Proxy
    name: default
    uid: "1234"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-agent
  policyTypes:
  - Ingress
  - Egress
