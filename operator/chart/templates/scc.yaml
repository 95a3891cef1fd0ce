{{- $create := toString .Values.scc.create -}}
{{- if or (eq $create "true") (and (eq $create "auto") (include "http01-proxy.openshift" (list "security.openshift.io/v1" .))) -}}
{{- $privileged := eq .Values.agent.securityProfile "privileged" -}}
{{- $metadata := include "http01-proxy.metadata" (list "agent" .Release.Namespace) -}}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: http01-proxy-agent
  labels:
    {{- include "http01-proxy.labels" "agent" | nindent 4 }}
priority: 0
allowHostNetwork: true
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: {{ $privileged }}
allowPrivilegeEscalation: {{ $privileged }}
allowedCapabilities: [BPF, NET_ADMIN, PERFMON]
defaultAddCapabilities: []
requiredDropCapabilities: [{{ if not $privileged }}ALL{{ end }}]
readOnlyRootFilesystem: true
runAsUser: {type: {{ ternary "RunAsAny" "MustRunAsNonRoot" $privileged }}}
# The pod asks for spc_t.
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [{{ ternary "runtime/default" "unconfined" (eq (include "http01-proxy.security-profile" .) "default") }}]
volumes: [emptyDir]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [http01-proxy-agent]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-agent
subjects:
  - kind: ServiceAccount
    name: http01-proxy-agent
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
