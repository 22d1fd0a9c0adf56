{{- /* These kinds are other projects'. Helm 4 applies a chart's `crds/` over what exists, so they are templates instead. */}}
{{- if .Values.installDefinitions }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $it := $.Files.Get $path | fromYaml }}
{{- $served := printf "%s/%s/%s" $it.spec.group (first $it.spec.versions).name $it.spec.names.kind }}
{{- if not (or ($.Capabilities.APIVersions.Has $served) (lookup $it.apiVersion $it.kind "" $it.metadata.name)) }}
---
# Deleting a definition would delete every object of its kind.
{{ merge $it (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
