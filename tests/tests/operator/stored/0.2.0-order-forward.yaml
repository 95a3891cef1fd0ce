# The objects that `certificate order` of release 0.2.0 creates. Never edit this file.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api-name-reservation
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
        - certs
    resourceRules:
    - apiGroups:
      - networking.k8s.io
      apiVersions:
      - "*"
      operations:
      - CREATE
      - UPDATE
      resources:
      - ingresses
  validations:
  - expression: "!has(object.spec.defaultBackend) && object.spec.rules.all(rule, has(rule.host) && !(rule.host in variables.reserved))"
    message: >-
      api.cluster.example is reserved for namespace certs, so each rule needs a host
      that does not match it, and there can be no default backend
    reason: Forbidden
  variables:
  - expression: "['api.cluster.example', '*.cluster.example']"
    name: reserved
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api-name-reservation
spec:
  policyName: api-name-reservation
  validationActions:
  - Deny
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
        - certs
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
    message: api.cluster.example is reserved for namespace certs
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
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: http01-proxy-solver
  namespace: certs
spec:
  ingress:
  - ports:
    - port: 8089
      protocol: TCP
  podSelector:
    matchLabels:
      acme.cert-manager.io/http01-solver: "true"
  policyTypes:
  - Ingress
---
apiVersion: operator.openshift.io/v1alpha1
kind: HTTP01Proxy
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: default
  namespace: cert-manager-operator
spec:
  apiVIPs:
  - "192.0.2.100"
  hosts:
  - api.cluster.example
  ingressVIPs:
  - "192.0.2.101"
  mode: DefaultDeployment
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api
  namespace: certs
spec:
  acme:
    privateKeySecretRef:
      name: api-acme-account
    server: https://ca.example/dir
    solvers:
    - http01:
        ingress:
          ingressClassName: a
          serviceType: ClusterIP
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  labels:
    app.kubernetes.io/managed-by: proxy-operator-certificate
  name: api
  namespace: certs
spec:
  dnsNames:
  - api.cluster.example
  issuerRef:
    name: api
  secretName: api-certificate
