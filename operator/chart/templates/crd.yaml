{{- /*
Helm deletes by name whatever has left a chart, unless the live object has `keep`. Red Hat's CRD has
the name that ours once had, and may have taken its place since.
*/ -}}
{{- with include "http01-proxy.installed-group" . -}}
  {{- $name := printf "http01proxies.%s" . -}}
  {{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name -}}
  {{- if and $.Release.IsUpgrade $crd (ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" $crd) "keep") -}}
    {{- fail (printf "Helm would delete CRD %s and all its objects, though they may be another project's. First run:\n\n  kubectl annotate --overwrite crd %s helm.sh/resource-policy=keep\n" $name $name) -}}
  {{- end -}}
{{- end -}}
{{- /* A template, because Helm never upgrades crds/. Kept, because deleting it deletes the object. */ -}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml -}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
{{ toYaml $crd }}
