{{- define "topofit.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: { qps: {{ .Values.scheduler.qps }}, burst: {{ mul 2 .Values.scheduler.qps }} }
leaderElection: { resourceNamespace: {{ quote .Release.Namespace }}, resourceName: {{ include "topofit.name" (list . "scheduler") }} }
profiles:
  - schedulerName: {{ quote .Values.scheduler.name }}
    plugins: { multiPoint: { enabled: [{ name: Topofit }] } }
    pluginConfig:
      - name: Topofit
        args:
          address: {{ include "topofit.serviceAddress" (list .) | quote }}
          gangTimeout: {{ quote .Values.scheduler.gangTimeout }}
          operatorEvicts: {{ and .Values.operator.enabled .Values.operator.requeue }}
          caFile: /etc/topofit/tls/ca.crt
          certFile: /etc/topofit/tls/tls.crt
          keyFile: /etc/topofit/tls/tls.key
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- $it := list . "scheduler" }}
{{- $config := include "topofit.schedulerConfig" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
{{- range $role := list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "topofit.clusterMetadata" (list $ $role) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $role }}" }
{{ include "topofit.subjects" $it }}
{{- end }}
---
# What this release of kube-scheduler watches, and an older cluster's role for it lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
rules:
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "topofit.name" $it }} }
{{ include "topofit.subjects" $it }}
---
{{ include "topofit.role" $it }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "topofit.name" $it }} }
{{ include "topofit.subjects" $it }}
---
# For checking who may read its metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "topofit.clusterMetadata" $it | nindent 2 }}
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader }
{{ include "topofit.subjects" $it }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
data:
  scheduler.yaml: {{ quote $config }}
---
{{ include "topofit.deployment" (list . "scheduler" "topofit-scheduler" $config) }}
          args:
            - --config=/etc/topofit/config/scheduler.yaml
            - "--bind-address={{ .Values.bindAddress | default "0.0.0.0" }}"
            - --secure-port={{ .Values.scheduler.port }}
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: https, containerPort: {{ .Values.scheduler.port }} }
          livenessProbe: { httpGet: { path: /livez, port: https, scheme: HTTPS }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: https, scheme: HTTPS }, timeoutSeconds: 5 }
          volumeMounts:
            - { name: config, mountPath: /etc/topofit/config, readOnly: true }
            - { name: tls, mountPath: /etc/topofit/tls, readOnly: true }
      volumes:
        - { name: config, configMap: { name: {{ include "topofit.name" $it }} } }
        - { name: tls, secret: { secretName: {{ include "topofit.clientSecret" $it }} } }
{{- end }}
