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

{{/* Takes a key of .Values.monitoring and the root. It is empty unless that setting is on. */}}
{{- define "http01-proxy.monitoring" -}}
{{- $root := index . 1 -}}
{{- $value := get $root.Values.monitoring (index . 0) | toString -}}
{{- $apis := $root.Capabilities.APIVersions -}}
{{- $platform := and ($apis.Has "config.openshift.io/v1") ($apis.Has "monitoring.coreos.com/v1") -}}
{{- if or (eq $value "true") (and (eq $value "auto") $platform) }}on{{ end -}}
{{- end -}}

{{/* Takes a component, such as "operator" or "agent". */}}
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
