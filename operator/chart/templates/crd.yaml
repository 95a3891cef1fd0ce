{{- /* A template, because Helm never upgrades crds/. Kept, because deleting it deletes the object. */ -}}
{{- include "http01-proxy.protect-other-crds" . -}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml -}}
{{- $_ := set $crd.spec "group" .Values.apiGroup -}}
{{- $_ = set $crd.metadata "name" (printf "http01proxies.%s" .Values.apiGroup) -}}
{{- $_ = set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
{{ toYaml $crd }}
