{{/* What every webhook has. After the root come its path, and any further requirement of a namespace. */}}
{{- define "topofit.hook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
# A pod that opted in must not start without its gang. The conditions keep all others from being sent here.
failurePolicy: Fail
clientConfig:
  service:
    name: {{ include "topofit.name" (list $root "webhook") }}
    namespace: {{ quote $root.Release.Namespace }}
    port: {{ $root.Values.operator.webhook.port }}
    path: {{ index . 1 }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append $root.Values.operator.webhook.excludedNamespaces $root.Release.Namespace | toJson }}
    {{- range slice . 2 }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{/* CEL: whether the object at this path opts in. */}}
{{- define "topofit.optsIn" -}}
({{ . }}.?metadata.?labels['topofit.io/managed'].orValue('') == 'true' || ['topofit.io/required-topology', 'topofit.io/preferred-topology'].exists(key, {{ . }}.?metadata.?annotations[key].hasValue()))
{{- end }}

{{- if and .Values.operator.enabled .Values.operator.webhook.enabled }}
{{- $it := list . "webhook" }}
{{- $self := include "topofit.optsIn" "object" }}
{{- $needsGate := "object.spec.?nodeName.orValue('') == '' && !object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'topofit.io/placement') && !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')" }}
{{- if .Values.scheduler.enabled }}
{{- $needsGate = printf "%s && object.spec.schedulerName != %s" $needsGate (toJson .Values.scheduler.name) }}
{{- end }}
# The operator fills it.
apiVersion: v1
kind: Secret
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "topofit.selector" (list . "operator") | nindent 4 }}
  ports:
    - { name: webhook, port: {{ .Values.operator.webhook.port }}, targetPort: webhook }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
webhooks:
  - name: pods.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    rules: [{ operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods] }]
    matchConditions:
      - { name: needs-gate, expression: {{ quote $needsGate }} }
      - name: opts-in
        expression: {{ printf "%s || %s.exists(key, object.metadata.?labels[key].hasValue())" $self (toJson .Values.operator.webhook.podLabels) | quote }}
  - name: namespaces.topofit.io
    {{- if dig "queues" "gateEveryPod" false .Values.service.config }}
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    {{- else }}
    {{- include "topofit.hook" (list . "/opt-in" (dict "key" "topofit.io/managed" "operator" "In" "values" (list "true"))) | nindent 4 }}
    {{- end }}
    rules: [{ operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods] }]
    matchConditions:
      - { name: needs-gate, expression: {{ quote $needsGate }} }
  - name: jobs.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    rules: [{ operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs] }]
    matchConditions:
      - { name: opts-in, expression: {{ printf "%s || %s" $self (include "topofit.optsIn" "object.spec.template") | quote }} }
  - name: apps.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    rules: [{ operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets] }]
    matchConditions:
      # The pods of a template that opts in are gated one by one.
      - { name: opts-in, expression: {{ quote $self }} }
      # A change to the template replaces every pod, so it is made only together with one of the user's.
      - { name: changes-template, expression: "oldObject == null || object.spec.template != oldObject.spec.template" }
  - name: jobsets.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    rules: [{ operations: [CREATE], apiGroups: [jobset.x-k8s.io], apiVersions: ["*"], resources: [jobsets] }]
    matchConditions:
      - name: opts-in
        expression: {{ printf "%s || object.?spec.?replicatedJobs.orValue([]).exists(job, %s || %s)" $self (include "topofit.optsIn" "job.?template") (include "topofit.optsIn" "job.?template.?spec.?template") | quote }}
  - name: leaderworkersets.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    # Unlike the others, its templates can be replaced.
    rules: [{ operations: [CREATE, UPDATE], apiGroups: [leaderworkerset.x-k8s.io], apiVersions: ["*"], resources: [leaderworkersets] }]
    matchConditions:
      - name: opts-in
        expression: {{ printf "%s || %s || %s" $self (include "topofit.optsIn" "object.?spec.?leaderWorkerTemplate.?leaderTemplate") (include "topofit.optsIn" "object.?spec.?leaderWorkerTemplate.?workerTemplate") | quote }}
      - { name: changes-spec, expression: "oldObject == null || object.spec != oldObject.spec" }
  - name: workloads.topofit.io
    {{- include "topofit.hook" (list . "/opt-in") | nindent 4 }}
    rules:
      - { operations: [CREATE], apiGroups: [kubeflow.org], apiVersions: ["*"], resources: [jaxjobs, mpijobs, pytorchjobs, tfjobs, xgboostjobs] }
      - { operations: [CREATE], apiGroups: [trainer.kubeflow.org], apiVersions: ["*"], resources: [trainjobs] }
      - { operations: [CREATE], apiGroups: [ray.io], apiVersions: ["*"], resources: [rayjobs] }
      - { operations: [CREATE], apiGroups: [batch.volcano.sh], apiVersions: ["*"], resources: [jobs] }
      - { operations: [CREATE], apiGroups: [workload.codeflare.dev], apiVersions: ["*"], resources: [appwrappers] }
      # The templates of these can be replaced.
      - { operations: [CREATE, UPDATE], apiGroups: [ray.io], apiVersions: ["*"], resources: [rayclusters, rayservices] }
      - { operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs] }
      {{- range .Values.service.config.kinds }}
      - { operations: [CREATE, UPDATE], apiGroups: [{{ quote .group }}], apiVersions: ["*"], resources: [{{ quote .plural }}] }
      {{- end }}
    matchConditions:
      - { name: opts-in, expression: {{ quote $self }} }
      - { name: changes-spec, expression: "oldObject == null || object.spec != oldObject.spec" }
{{- if .Values.operator.workloads }}
{{- /* Finalizers must come off even while no webhook answers. */}}
{{- $changes := dict "name" "changes-spec" "expression" "oldObject == null || object.spec != oldObject.spec" | list | toJson }}
  - name: podcliquesets.topofit.io
    {{- include "topofit.hook" (list . "/default") | nindent 4 }}
    rules: [{ operations: [CREATE, UPDATE], apiGroups: [grove.io], apiVersions: [v1alpha1], resources: [podcliquesets] }]
    matchConditions: {{ $changes }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
webhooks:
  - name: grove.topofit.io
    {{- include "topofit.hook" (list . "/validate") | nindent 4 }}
    rules: [{ operations: [CREATE, UPDATE], apiGroups: [grove.io], apiVersions: [v1alpha1], resources: [podcliquesets, clustertopologybindings] }]
    matchConditions: {{ $changes }}
{{- end }}
{{- end }}
