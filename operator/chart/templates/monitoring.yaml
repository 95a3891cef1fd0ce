{{- if include "http01-proxy.monitoring" (list "monitors" .) }}
{{- /* Agents declare no ports, which would stall their rollout, so a Service names the port. */}}
{{- range $component, $port := dict "operator" 8085 "agent" 9780 }}
{{- $metadata := include "http01-proxy.metadata" (list $component $.Release.Namespace) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: http01-proxy-{{ $component }}
  ports:
    - name: metrics
      port: {{ $port }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata | nindent 2 }}
    {{- with $.Values.monitoring.labels }}
    {{- include "http01-proxy.strings" . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: http01-proxy-{{ $component }}
  endpoints:
    - port: metrics
      interval: 30s
{{- end }}
{{- if include "http01-proxy.monitoring" (list "platformRole" .) }}
{{- $metadata := include "http01-proxy.metadata" (list "prometheus" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [endpoints, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: http01-proxy-prometheus
subjects:
  - kind: ServiceAccount
    name: prometheus-k8s
    namespace: openshift-monitoring
{{- end }}
{{- end }}
{{- if include "http01-proxy.monitoring" (list "rules" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "http01-proxy.metadata" (list "operator" .Release.Namespace) | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- include "http01-proxy.strings" . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "docs/troubleshooting.md" .Values.monitoring.runbookURL | replace "RELEASE_NAMESPACE" (quote .Release.Namespace) | nindent 2 }}
{{- end }}
