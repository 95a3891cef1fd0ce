{{/*
Red Hat's cert-manager operator has a CRD of our default name, and OLM puts it in the place of ours.
Helm still counts it as part of this release, and would overwrite it or delete it with its objects.
*/}}
{{- define "http01-proxy.protect-other-crds" -}}
{{- $group := .Values.apiGroup -}}
{{- $installed := $group -}}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "http01-proxy-operator").rules -}}
  {{- if has "http01proxies" .resources }}{{ $installed = first .apiGroups }}{{ end -}}
{{- end -}}
{{- range list $installed $group | uniq -}}
  {{- $name := printf "http01proxies.%s" . -}}
  {{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name -}}
  {{- /* Each of our releases has this field. The operator goes by it too. */ -}}
  {{- if and $crd (not (contains "\"floodGuard\"" (toJson $crd.spec))) -}}
    {{- $isKept := eq (dig "metadata" "annotations" "helm.sh/resource-policy" "" $crd) "keep" -}}
    {{- $steps := list -}}
    {{- if eq . $group -}}
      {{- $steps = append $steps "Give ours another API group, as with --set apiGroup=http01.example.com." -}}
    {{- end -}}
    {{- if and $.Release.IsUpgrade (eq . $installed) (not $isKept) -}}
      {{- $steps = append $steps (printf "So that Helm does not delete theirs and all its objects, first run:\n\n  kubectl annotate --overwrite crd %s helm.sh/resource-policy=keep\n" $name) -}}
    {{- end -}}
    {{- if $steps }}{{ fail (printf "CRD %s is another project's. %s" $name (join " " $steps)) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
