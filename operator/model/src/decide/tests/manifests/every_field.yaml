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
      automountServiceAccountToken: false
      containers:
      - args:
        - --api-vip=192.0.2.100,2001:db8::100
        - --ingress-vip=192.0.2.101,2001:db8::101
        - --host=api.cluster.example,k8s.example
        - --allow-account=pending
        - --port=9999
        - --ingress-port=8080
        - --ingress-proxy-protocol
        - --steering=socket
        - --log-level=debug
        - --log-format=text
        - --flood-guard=off
        - --source-rate=7
        - --source-burst=8
        - --total-rate=9
        - --total-burst=10
        - --xdp-interface=eno1,eno2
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
            cpu: "1"
            memory: 128Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          privileged: true
          readOnlyRootFilesystem: true
          runAsUser: 0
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
      imagePullSecrets:
      - name: registry
      nodeSelector:
        holds: vip
      priorityClassName: system-cluster-critical
      serviceAccountName: http01-proxy-agent
      terminationGracePeriodSeconds: 15
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - effect: NoExecute
        key: etcd
        operator: Equal
        tolerationSeconds: 30
        value: "yes"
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
  egress:
  - ports:
    - port: 8080
      protocol: TCP
    to:
    - ipBlock:
        cidr: 192.0.2.101/32
    - ipBlock:
        cidr: 2001:db8::101/128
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
