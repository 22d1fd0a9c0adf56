{{/* Every helper takes a list: the root context, then a component's name and whatever else it needs. */}}

{{- define "topofit.name" -}}
{{ printf "%s-%s" (first .).Release.Name (index . 1) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "topofit.selector" -}}
app.kubernetes.io/name: topofit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "topofit.clusterMetadata" -}}
name: {{ include "topofit.name" . }}
labels: {{- include "topofit.selector" . | nindent 2 }}
{{- end }}

{{- define "topofit.metadata" -}}
{{ include "topofit.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "topofit.image" -}}
{{- $root := first . }}
{{- with $root.Values.image.registry }}{{ . }}/{{ end }}{{ index . 1 }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end }}

{{- define "topofit.listen" -}}
{{- $host := (first .).Values.bindAddress | default "0.0.0.0" }}
{{- ternary (printf "[%s]" $host) $host (contains ":" $host) }}:{{ index . 1 }}
{{- end }}

{{- define "topofit.serviceAddress" -}}
{{- $root := first . }}
{{- if and (not $root.Values.service.enabled) (not (and $root.Values.service.address $root.Values.tls.clientSecret)) }}
{{- fail "without the service, its clients need service.address and tls.clientSecret" }}
{{- end }}
{{- $root.Values.service.address | default (printf "%s.%s.svc:%v" (include "topofit.name" (list $root "service")) $root.Release.Namespace $root.Values.service.port) }}
{{- end }}

{{- define "topofit.clientSecret" -}}
{{ (first .).Values.tls.clientSecret | default (include "topofit.name" (list (first .) "client-tls")) }}
{{- end }}

{{/* A service account, bound to the ClusterRole and the Role of its name. */}}
{{- define "topofit.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "topofit.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "topofit.clusterMetadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "topofit.name" . }} }
{{ include "topofit.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "topofit.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "topofit.name" . }} }
{{ include "topofit.subjects" . }}
{{- end }}

{{- define "topofit.subjects" -}}
subjects:
  - { kind: ServiceAccount, name: {{ include "topofit.name" . }}, namespace: {{ (first .).Release.Namespace | quote }} }
{{- end }}

{{/* A Role with the rights to the Lease of its name. More rules may follow. */}}
{{- define "topofit.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "topofit.metadata" . | nindent 2 }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "topofit.name" . }}], verbs: [get, update] }
{{- end }}

{{/* A Deployment up to its one container's own fields. Then come the image's name, and the text of its configuration. */}}
{{- define "topofit.deployment" -}}
{{- $root := first . }}
{{- $own := index $root.Values (index . 1) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "topofit.metadata" . | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "topofit.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "topofit.selector" . | nindent 8 }}
      annotations: { topofit.io/config-checksum: {{ index . 3 | sha256sum | quote }} }
    spec:
      topologySpreadConstraints:
        {{- range $key := $root.Values.spreadKeys }}
        - maxSkew: 1
          topologyKey: {{ quote $key }}
          whenUnsatisfiable: ScheduleAnyway
          # Replicas that a rollout is about to replace do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "topofit.selector" $ | nindent 14 }}
        {{- end }}
      {{- include "topofit.pod" (list $root (index . 1) (index . 2) $own.resources) | nindent 6 }}
{{- end }}

{{/* A pod's spec up to its one container's own fields. Then come the image's name, and the container's resources. */}}
{{- define "topofit.pod" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "topofit.name" . }}
priorityClassName: {{ $root.Values.priorityClassName | quote }}
nodeSelector: {{ toJson $root.Values.nodeSelector }}
tolerations: {{ toJson $root.Values.tolerations }}
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
securityContext: { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: { type: RuntimeDefault } }
containers:
  - name: {{ index . 1 }}
    image: {{ include "topofit.image" (list $root (index . 2)) | quote }}
    imagePullPolicy: {{ $root.Values.image.pullPolicy }}
    resources: {{ toJson (index . 3) }}
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}

{{- define "topofit.probes" -}}
livenessProbe: { httpGet: { path: /livez, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5, periodSeconds: 2 }
{{- end }}
