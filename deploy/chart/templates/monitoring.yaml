{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.serviceMonitor }}
{{- range $component := list "service" "operator" }}
{{- if (index $.Values $component).enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "topofit.metadata" (list $ (print $component "-metrics")) | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is out of step is not ready, and has to be scraped all the same.
  publishNotReadyAddresses: true
  selector: {{- include "topofit.selector" (list $ $component) | nindent 4 }}
  ports:
    - { name: metrics, port: {{ (index $.Values $component).httpPort }}, targetPort: http }
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge (include "topofit.metadata" (list . "monitoring") | fromYaml) (dict "labels" ($monitoring.labels | default dict)) | toJson }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: topofit, app.kubernetes.io/instance: {{ quote .Release.Name }} }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [service-metrics, operator-metrics] }
  endpoints:
    - { port: metrics, interval: 30s }
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (include "topofit.metadata" (list . "dashboard") | fromYaml) (dict "labels" (dict "grafana_dashboard" "1")) | toJson }}
data:
  topofit.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
{{- if $monitoring.alerts }}
{{- if not $monitoring.serviceMonitor }}
{{- fail "monitoring.alerts needs monitoring.serviceMonitor, whose labels the rules select" }}
{{- end }}
{{- $rules := .Files.Get "alerts.yaml" }}
{{- range $component := list "service" "operator" }}
{{- $job := include "topofit.name" (list $ (print $component "-metrics")) }}
{{- $rules = replace (upper $component) (printf "namespace=%q,job=%q" $.Release.Namespace $job) $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ merge (include "topofit.metadata" (list . "monitoring") | fromYaml) (dict "labels" ($monitoring.labels | default dict)) | toJson }}
spec:
  groups:
    {{- range $component, $own := fromYaml $rules }}
    {{- if (index $.Values $component).enabled }}
    - name: topofit-{{ $component }}
      rules:
        {{- range $own }}
        {{- $_ := set .annotations "runbook_url" (printf "%s#%s" ($monitoring.runbookUrl | default "docs/alerts.md") (lower .alert)) }}
        - {{ toJson . }}
        {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
