{{- define "http01-proxy.image" -}}
{{- $repository := required "set image.repository to where `cargo xtask image --push` put the image" .Values.image.repository -}}
{{- $tag := include "http01-proxy.text" (.Values.image.tag | default .Chart.AppVersion) -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else if eq (lower $tag) "latest" -}}
{{ fail "image.tag cannot be latest, or nodes would run different agents: give a version or image.digest" }}
{{- else -}}
{{ $repository }}:{{ $tag }}
{{- end -}}
{{- end -}}

{{/*
Takes one of OpenShift's APIs and the root. It is empty unless the cluster has that API, or the value
`openshift` says so.
*/}}
{{- define "http01-proxy.openshift" -}}
{{- $root := index . 1 -}}
{{- $value := toString $root.Values.openshift -}}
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

{{/* The seccomp profile of CRI-O before 1.31, as in OpenShift 4.16 and 4.17, denies bpf(). */}}
{{- define "http01-proxy.security-profile" -}}
{{- $isOpenShift := include "http01-proxy.openshift" (list "config.openshift.io/v1" .) -}}
{{- $isOld := semverCompare "<1.31-0" .Capabilities.KubeVersion.Version -}}
{{- if and $isOpenShift $isOld (eq .Values.agent.securityProfile "default") -}}
seccomp-unconfined
{{- else -}}
{{ .Values.agent.securityProfile }}
{{- end -}}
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

{{/* The API group of the release that is being upgraded. It is empty if that has our group. */}}
{{- define "http01-proxy.installed-group" -}}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "http01-proxy-operator").rules -}}
  {{- if has "http01proxies" .resources }}{{ first .apiGroups }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* It is empty unless `proxy-operator migrate` has work to do. */}}
{{- define "http01-proxy.must-migrate" -}}
{{- include "http01-proxy.installed-group" . -}}
{{- $agents := lookup "apps/v1" "DaemonSet" .Release.Namespace "cert-manager-http01-proxy" -}}
{{- range dig "metadata" "ownerReferences" list $agents -}}
  {{- if and (eq .kind "HTTP01Proxy") (not (hasPrefix "http01-proxy.io/" .apiVersion)) }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/* Helm reads a file's numbers as floats, and would print a long one with an exponent. */}}
{{- define "http01-proxy.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{/* Takes a map, whose values Kubernetes wants as strings. */}}
{{- define "http01-proxy.strings" -}}
{{- $quoted := dict -}}
{{- range $key, $value := . }}{{ $_ := set $quoted $key (include "http01-proxy.text" $value) }}{{ end -}}
{{- toYaml $quoted -}}
{{- end -}}

{{/* Takes an item of image.pullSecrets: a name, or an object with one. */}}
{{- define "http01-proxy.secret-name" -}}
{{- if kindIs "map" . }}{{ .name }}{{ else }}{{ . }}{{ end -}}
{{- end -}}
