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

{{/*
Takes one of OpenShift's APIs and the root. It is empty unless the cluster has that API, or the value
`openshift` says so. Values that were stored before that one existed lack it, which counts as auto.
*/}}
{{- define "http01-proxy.openshift" -}}
{{- $root := index . 1 -}}
{{- $value := dig "openshift" "auto" $root.Values.AsMap | toString -}}
{{- $isSeen := $root.Capabilities.APIVersions.Has (index . 0) -}}
{{- if or (eq $value "true") (and (eq $value "auto") $isSeen) }}yes{{ end -}}
{{- end -}}

{{/* Takes a key of .Values.monitoring and the root. It is empty unless that setting is on. */}}
{{- define "http01-proxy.monitoring" -}}
{{- $root := index . 1 -}}
{{- $value := get $root.Values.monitoring (index . 0) | toString -}}
{{- $isOpenShift := include "http01-proxy.openshift" (list "config.openshift.io/v1" $root) -}}
{{- $platform := and $isOpenShift (include "http01-proxy.openshift" (list "monitoring.coreos.com/v1" $root)) -}}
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
