{{- $metadata := include "http01-proxy.metadata" (list "operator" .Release.Namespace) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: http01-proxy-operator
  labels:
    {{- include "http01-proxy.labels" "operator" | nindent 4 }}
rules:
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, proxies]
    resourceNames: [cluster]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [http01-proxy.io]
    resources: [http01proxies]
    verbs: [list, watch]
  - apiGroups: [http01-proxy.io]
    resources: [http01proxies/status]
    verbs: [patch]
  # By name, because the namespace may be shared.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [cert-manager-http01-proxy]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [http01-proxy-agent]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [http01-proxy-agent-allow, http01-proxy-agent-deny-all]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [http01-proxy-operator]
    verbs: [list, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # To say why agents do not start.
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: http01-proxy-operator
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "http01-proxy.labels" "operator" | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: http01-proxy-operator
subjects:
  - kind: ServiceAccount
    name: http01-proxy-operator
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- $namespace := ternary "openshift-config" "kube-system" (ne "" (include "http01-proxy.openshift" (list "config.openshift.io/v1" .))) }}
---
# To learn which ACME account is yours, and to watch the renewal. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "http01-proxy.metadata" (list "operator-certificates" $namespace) | nindent 2 }}
rules:
  - apiGroups: [acme.cert-manager.io]
    resources: [challenges]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "http01-proxy.metadata" (list "operator-certificates" $namespace) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-operator-certificates
subjects:
  - kind: ServiceAccount
    name: http01-proxy-operator
    namespace: {{ .Release.Namespace | quote }}
