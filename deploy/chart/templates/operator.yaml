{{- if .Values.operator.enabled }}
{{- $it := list . "operator" }}
{{- $own := .Values.operator }}
{{- $webhook := include "topofit.name" (list . "webhook") }}
{{ include "topofit.account" $it }}
---
{{ include "topofit.role" $it }}
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch, delete] }
  {{- if $own.webhook.enabled }}
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ $webhook }}], verbs: [get, patch] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [list, watch] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete] }
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch, patch] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch] }
  - { apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch] }
  - { apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [list, watch] }
  - { apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch] }
  {{- if $own.requeue }}
  - { apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch] }
  - { apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch, patch] }
  - { apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [list, watch, patch] }
  - { apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list, watch, patch] }
  - { apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch, patch] }
  - { apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [list, watch, patch] }
  {{- range .Values.service.config.kinds }}
  {{- if .suspend }}
  - { apiGroups: [{{ quote .group }}], resources: [{{ quote .plural }}], verbs: [list, watch, patch] }
  {{- end }}
  {{- end }}
  {{- end }}
  {{- if ($own.moves).enabled }}
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  {{- end }}
  {{- if $own.provisionNodes }}
  - { apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, patch, delete] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [list, watch, create, delete] }
  {{- end }}
  {{- if $own.status }}
  - { apiGroups: [scheduler.grove.io], resources: [podgangs/status], verbs: [patch] }
  - { apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [list, watch] }
  - { apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas/status, podgroups/status], verbs: [patch] }
  {{- end }}
  {{- if $own.workloads }}
  - { apiGroups: [grove.io], resources: [podcliquesets], verbs: [list, watch, patch] }
  - { apiGroups: [grove.io], resources: [clustertopologybindings], verbs: [list, watch] }
  - { apiGroups: [grove.io], resources: [podcliques, podcliquescalinggroups], verbs: [list, watch, create, patch, delete] }
  - { apiGroups: [grove.io], resources: [podcliquesets/status, podcliques/status, podcliquescalinggroups/status, clustertopologybindings/status], verbs: [patch] }
  - { apiGroups: [grove.io], resources: [podcliquesets/finalizers, podcliques/finalizers, podcliquescalinggroups/finalizers], verbs: [update] }
  - { apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [create, patch, delete] }
  - { apiGroups: [scheduler.grove.io], resources: [podgangs/status], verbs: [patch] }
  - { apiGroups: [""], resources: [pods, secrets], verbs: [create] }
  - { apiGroups: [""], resources: [services, serviceaccounts], verbs: [list, watch, create, patch, delete] }
  - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch, create, patch, delete] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch, create, patch, delete] }
  # It can grant a set's account only what it has itself.
  - { apiGroups: [""], resources: [pods, pods/status], verbs: [get, list, watch] }
  # To see whether Grove's operator runs.
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [grove-operator-leader-election], verbs: [list, watch] }
  {{- end }}
  {{- if $own.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $webhook }}]
    verbs: [get, patch]
  {{- end }}
---
{{ include "topofit.deployment" (list . "operator" "topofit" "") }}
          args:
            - operator
            - --server={{ include "topofit.serviceAddress" $it }}
            - --http-listen={{ include "topofit.listen" (list . $own.httpPort) }}
            - --lease={{ include "topofit.name" $it }}
            - --gang-timeout={{ $own.gangTimeout }}
            - --tls-ca=/etc/topofit/tls/ca.crt
            - --tls-cert=/etc/topofit/tls/tls.crt
            - --tls-key=/etc/topofit/tls/tls.key
            - --log-level={{ .Values.logLevel }}
            {{- if $own.workloads }}
            - --workloads
            - --init-image={{ include "topofit.image" (list . "topofit") }}
            {{- end }}
            {{- with .Values.service.config.kinds }}
            - {{ printf "--kinds=%s" (toJson .) | quote }}
            {{- end }}
            {{- if not $own.requeue }}
            - --no-requeue
            {{- end }}
            {{- if $own.provisionNodes }}
            - --provision-nodes
            {{- end }}
            {{- if ($own.moves).enabled }}
            - --move-pods
            {{- range $key, $value := omit $own.moves "enabled" }}
            - --move-{{ kebabcase $key }}={{ $value }}
            {{- end }}
            {{- end }}
            {{- if not $own.status }}
            - --no-status
            {{- end }}
            {{- if $own.webhook.enabled }}
            - --webhook-listen={{ include "topofit.listen" (list . $own.webhook.port) }}
            - --webhook-name={{ $webhook }}
            {{- end }}
            {{- if .Values.scheduler.enabled }}
            - --plugin-schedulers={{ .Values.scheduler.name }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: http, containerPort: {{ $own.httpPort }} }
            - { name: webhook, containerPort: {{ $own.webhook.port }} }
          {{- include "topofit.probes" $it | nindent 10 }}
          volumeMounts:
            - { name: tls, mountPath: /etc/topofit/tls, readOnly: true }
      volumes:
        - { name: tls, secret: { secretName: {{ include "topofit.clientSecret" $it }} } }
{{- end }}
