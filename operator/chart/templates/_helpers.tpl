{{- define "http01-proxy.image" -}}
{{- $repository := required "set image.repository to where `cargo xtask image --push` put the image" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else if eq (lower .Values.image.tag) "latest" -}}
{{ fail "image.tag cannot be latest, or nodes would run different agents: give a version or image.digest" }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Takes "operator" or "agent". */}}
{{- define "http01-proxy.labels" -}}
app.kubernetes.io/name: http01-proxy-{{ . }}
app.kubernetes.io/part-of: http01-proxy
{{- end -}}

{{/* Takes the name that the object and its component share, and the release's namespace. */}}
{{- define "http01-proxy.metadata" -}}
name: http01-proxy-{{ index . 0 }}
namespace: {{ index . 1 | quote }}
labels:
  {{- include "http01-proxy.labels" (index . 0) | nindent 2 }}
{{- end -}}
