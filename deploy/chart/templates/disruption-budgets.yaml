{{- range $component := list "service" "scheduler" "operator" }}
{{- $own := index $.Values $component }}
{{- if and $.Values.disruptionBudgets $own.enabled (gt (int $own.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "topofit.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that does not work must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "topofit.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
