# The objects that `certificate order` of release 0.3.0 creates. Never edit this file.
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api-name-reservation
  namespace: openshift-config
spec:
  host: api.cluster.example
  path: /reserved
  port:
    targetPort: 80
  tls:
    termination: edge
  to:
    kind: Service
    name: none
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api-name-acme
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.operation == 'CREATE' || object.spec != oldObject.spec
    name: spec-is-written
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - openshift-config
    resourceRules:
    - apiGroups:
      - cert-manager.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - certificates
    - apiGroups:
      - acme.cert-manager.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - orders
      - challenges
  validations:
  - expression: >-
      (object.spec.?dnsNames.orValue([]) + [object.spec.?commonName.orValue(''),
      object.spec.?dnsName.orValue('')]).all(name, !(name.trim().lowerAscii() in
      variables.reserved))
    message: api.cluster.example is reserved for namespace openshift-config
    reason: Forbidden
  variables:
  - expression: "['api.cluster.example', 'api.cluster.example.']"
    name: reserved
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api-name-acme
spec:
  policyName: api-name-acme
  validationActions:
  - Deny
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: http01-proxy-operator-challenges
  namespace: openshift-config
rules:
- apiGroups:
  - acme.cert-manager.io
  resources:
  - challenges
  verbs:
  - list
  - watch
- apiGroups:
  - cert-manager.io
  resources:
  - certificates
  - issuers
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: http01-proxy-operator-challenges
  namespace: openshift-config
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-operator-challenges
subjects:
- kind: ServiceAccount
  name: http01-proxy-operator
  namespace: cert-manager-operator
---
apiVersion: operator.openshift.io/v1alpha1
kind: HTTP01Proxy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: default
  namespace: cert-manager-operator
spec:
  account:
    issuer:
      name: api
      namespace: openshift-config
  certificate:
    name: api
    namespace: openshift-config
    server: https://ca.example/dir
  ingressPort: 80
  ingressProxyProtocol: false
  logLevel: Info
  managementState: Managed
  mode: DefaultDeployment
  steering: TC
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api
  namespace: openshift-config
spec:
  acme:
    privateKeySecretRef:
      name: api-acme-account
    server: https://ca.example/dir
    solvers:
    - http01:
        ingress:
          ingressClassName: none
          podTemplate:
            spec:
              nodeSelector:
                http01-proxy/never: "true"
          serviceType: ClusterIP
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api
  namespace: openshift-config
spec:
  dnsNames:
  - api.cluster.example
  issuerRef:
    name: api
  privateKey:
    rotationPolicy: Always
  revisionHistoryLimit: 3
  secretName: api-certificate
