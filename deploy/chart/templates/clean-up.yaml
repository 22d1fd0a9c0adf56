{{- /* It runs after the webhooks and the operator's rights are gone, so that nothing puts back what it takes off. */}}
{{- define "topofit.afterUninstall" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
{{- end }}
{{- if and .Values.cleanUp.enabled (or .Values.operator.enabled .Values.scheduler.enabled) }}
{{- $it := list . "clean-up" }}
{{- $workloads := and .Values.operator.enabled .Values.operator.workloads }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "topofit.metadata" $it | nindent 2 }}
  {{- include "topofit.afterUninstall" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "topofit.clusterMetadata" $it | nindent 2 }}
  {{- include "topofit.afterUninstall" 0 | nindent 2 }}
rules:
  {{- range $group, $resources := dict
    "" (list "pods")
    "apps" (list "deployments" "statefulsets")
    "batch" (list "cronjobs" "jobs")
    "batch.volcano.sh" (list "jobs")
    "jobset.x-k8s.io" (list "jobsets")
    "kubeflow.org" (list "jaxjobs" "mpijobs" "pytorchjobs" "tfjobs" "xgboostjobs")
    "leaderworkerset.x-k8s.io" (list "leaderworkersets")
    "ray.io" (list "rayclusters" "rayjobs" "rayservices")
    "resource.k8s.io" (list "resourceclaims" "resourceclaims/binding" "resourceclaims/status")
    "trainer.kubeflow.org" (list "trainjobs")
    "workload.codeflare.dev" (list "appwrappers") }}
  - { apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list, patch] }
  {{- end }}
  {{- range .Values.service.config.kinds }}
  - { apiGroups: [{{ quote .group }}], resources: [{{ quote .plural }}], verbs: [list, patch] }
  {{- end }}
  {{- if $workloads }}
  - { apiGroups: [grove.io], resources: [podcliquesets, podcliques, podcliquescalinggroups], verbs: [list, patch] }
  {{- end }}
  - { apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, delete] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [list, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "topofit.clusterMetadata" $it | nindent 2 }}
  {{- include "topofit.afterUninstall" 1 | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "topofit.name" $it }} }
{{ include "topofit.subjects" $it }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "topofit.metadata" $it | nindent 2 }}
  {{- include "topofit.afterUninstall" 2 | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "topofit.selector" $it | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "topofit.pod" (list . "clean-up" "topofit" .Values.operator.resources) | nindent 6 }}
          args:
            - clean-up
            {{- if $workloads }}
            - --workloads
            {{- end }}
            {{- if .Values.cleanUp.restartWorkloads }}
            - --restart-workloads
            {{- end }}
            {{- with .Values.service.config.kinds }}
            - {{ printf "--kinds=%s" (toJson .) | quote }}
            {{- end }}
{{- end }}
