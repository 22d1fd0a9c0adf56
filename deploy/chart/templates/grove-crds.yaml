{{- /* The operator checks a spec itself, and names any field that it does not support, so the schemas stay open. */}}
{{- $open := dict "type" "object" "x-kubernetes-preserve-unknown-fields" true }}
{{- $kinds := list
  (dict "group" "grove.io" "kind" "PodCliqueSet" "short" "pcs" "selector" "hpaPodSelector" "replicas" 0 "columns" (list "replicas" "availableReplicas" "updatedReplicas"))
  (dict "group" "grove.io" "kind" "PodCliqueScalingGroup" "short" "pcsg" "selector" "selector" "replicas" 1 "columns" (list "replicas" "scheduledReplicas" "availableReplicas"))
  (dict "group" "grove.io" "kind" "PodClique" "short" "pclq" "selector" "hpaPodSelector" "replicas" 1 "columns" (list "replicas" "scheduledReplicas" "readyReplicas"))
  (dict "group" "grove.io" "kind" "ClusterTopologyBinding" "short" "ct" "scope" "Cluster")
  (dict "group" "scheduler.grove.io" "kind" "PodGang" "short" "pg") }}
{{- if and .Values.operator.enabled .Values.operator.workloads }}
{{- range $kinds }}
{{- if not (or ($.Capabilities.APIVersions.Has (printf "%s/v1alpha1/%s" .group .kind)) (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (printf "%ss.%s" (lower .kind) .group))) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower .kind }}s.{{ .group }}
  # Deleting a definition would delete every workload of its kind.
  annotations: { helm.sh/resource-policy: keep }
spec:
  group: {{ .group }}
  scope: {{ .scope | default "Namespaced" }}
  names: { kind: {{ .kind }}, plural: {{ lower .kind }}s, shortNames: [{{ .short }}] }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        {{- with .selector }}
        scale: { specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.{{ . }} }
        {{- end }}
      additionalPrinterColumns:
        {{- range .columns }}
        - { name: {{ trimSuffix "Replicas" . | title }}, type: integer, jsonPath: .status.{{ . }} }
        {{- end }}
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {{ toJson $open }}
            spec:
              {{- toYaml $open | nindent 14 }}
              {{- if .selector }}
              properties:
                replicas: { type: integer, format: int32, minimum: 0, default: {{ .replicas }} }
              {{- else if .scope }}
              required: [levels]
              properties:
                levels:
                  type: array
                  minItems: 1
                  items: { type: object, required: [domain, key], properties: { domain: { type: string }, key: { type: string } } }
              {{- end }}
{{- end }}
{{- end }}
{{- end }}
