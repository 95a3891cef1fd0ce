{{- /* Admission policies came with Kubernetes 1.30. */ -}}
{{- if and (include "http01-proxy.openshift" (list "config.openshift.io/v1/APIServer" .)) (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version) }}
# Warns whoever deletes the HTTP01Proxy while the API has a named certificate for one of its hosts.
# It only ever warns, so it cannot block a deletion.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: http01-proxy-deletion-warning
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: config.openshift.io/v1, kind: APIServer}
  matchConstraints:
    resourceRules:
      - apiGroups: [http01-proxy.io]
        apiVersions: ["*"]
        resources: [http01proxies]
        operations: [DELETE]
  validations:
    - expression: >-
        !params.?spec.servingCerts.namedCertificates.orValue([]).exists(entry,
        entry.?names.orValue([]).exists(name, name.lowerAscii() in oldObject.?status.hosts.orValue([])))
      message: >-
        the API still serves a named certificate for one of this object's hosts, and without agents
        it cannot be renewed by HTTP-01: run `proxy-operator certificate withdraw` before it expires
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: http01-proxy-deletion-warning
spec:
  policyName: http01-proxy-deletion-warning
  paramRef: {name: cluster, parameterNotFoundAction: Allow}
  validationActions: [Warn]
{{- end }}
