{{- if ne (empty .Values.tls.serviceSecret) (empty .Values.tls.clientSecret) | and .Values.service.enabled }}
{{- fail "tls.serviceSecret and tls.clientSecret go together" }}
{{- end }}
{{- if and .Values.service.enabled (not .Values.tls.serviceSecret) }}
{{- $host := printf "%s.%s" (include "topofit.name" (list . "service")) .Release.Namespace }}
{{- $ca := genCA "topofit" 3650 }}
{{- $made := dict
  "service-tls" (genSignedCert "topofit-service" nil (list $host (printf "%s.svc" $host) "localhost") 3650 $ca)
  "client-tls" (genSignedCert "topofit-client" nil nil 3650 $ca) }}
{{- /* An upgrade keeps the pair that is in use. With either gone, both are made again. */}}
{{- $kept := dict }}
{{- range $part := keys $made }}
{{- with lookup "v1" "Secret" $.Release.Namespace (include "topofit.name" (list $ $part)) }}{{ $_ := set $kept $part .data }}{{ end }}
{{- end }}
{{- range $part, $pair := $made }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "topofit.metadata" (list $ $part) | nindent 2 }}
data: {{ ternary (get $kept $part) (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key)) (eq (len $kept) 2) | toJson }}
{{- end }}
{{- end }}
