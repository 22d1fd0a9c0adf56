{{- if .Values.service.enabled }}
{{- $it := list . "service" }}
{{- $config := merge (dict "apiVersion" "topofit.io/v1" "kind" "Configuration") .Values.service.config | toJson }}
{{ include "topofit.account" $it }}
---
{{ include "topofit.role" $it }}
  {{- if dig "queues" "halfLife" "" .Values.service.config }}
  - { apiGroups: [""], resources: [configmaps], verbs: [create] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "topofit.name" $it }}-past-use], verbs: [get, update] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "topofit.clusterMetadata" $it | nindent 2 }}
rules:
  {{- range $group, $resources := dict
    "" (list "limitranges" "namespaces" "nodes" "persistentvolumeclaims" "persistentvolumes" "pods" "resourcequotas")
    "apps" (list "deployments" "statefulsets")
    "batch" (list "jobs")
    "batch.volcano.sh" (list "jobs")
    "grove.io" (list "clustertopologies" "clustertopologybindings")
    "jobset.x-k8s.io" (list "jobsets")
    "kai.scheduler" (list "topologies")
    "kubeflow.org" (list "jaxjobs" "mpijobs" "pytorchjobs" "tfjobs" "xgboostjobs")
    "kueue.x-k8s.io" (list "clusterqueues" "cohorts" "localqueues" "resourceflavors" "topologies" "workloadpriorityclasses")
    "leaderworkerset.x-k8s.io" (list "leaderworkersets")
    "node.k8s.io" (list "runtimeclasses")
    "policy" (list "poddisruptionbudgets")
    "ray.io" (list "rayclusters" "rayjobs" "rayservices")
    "resource.k8s.io" (list "deviceclasses" "devicetaintrules" "resourceclaims" "resourceclaimtemplates" "resourceslices")
    "scheduler.grove.io" (list "podgangs")
    "scheduling.k8s.io" (list "compositepodgroups" "podgroups" "priorityclasses" "workloads")
    "scheduling.run.ai" (list "podgroups" "queues")
    "scheduling.sigs.k8s.io" (list "podgroups")
    "scheduling.volcano.sh" (list "podgroups" "queues")
    "scheduling.x-k8s.io" (list "elasticquotas" "podgroups")
    "storage.k8s.io" (list "csidrivers" "csinodes" "csistoragecapacities" "storageclasses" "volumeattachments")
    "topology.node.k8s.io" (list "noderesourcetopologies")
    "topology.volcano.sh" (list "hypernodes")
    "trainer.kubeflow.org" (list "clustertrainingruntimes" "trainingruntimes" "trainjobs")
    "workload.codeflare.dev" (list "appwrappers") }}
  - { apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list, watch] }
  {{- end }}
  {{- range .Values.service.config.kinds }}
  - { apiGroups: [{{ quote .group }}], resources: [{{ quote .plural }}], verbs: [list, watch] }
  {{- end }}
  {{- if eq (dig "load" "source" "" .Values.service.config) "metrics-api" }}
  - { apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list] }
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
data:
  topofit.json: {{ quote $config }}
---
apiVersion: v1
kind: Service
metadata: {{- include "topofit.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "topofit.selector" $it | nindent 4 }}
  ports:
    - { name: grpc, port: {{ .Values.service.port }}, targetPort: grpc }
---
{{ include "topofit.deployment" (list . "service" "topofit" $config) }}
          args:
            - serve
            - --listen={{ include "topofit.listen" (list . .Values.service.port) }}
            - --http-listen={{ include "topofit.listen" (list . .Values.service.httpPort) }}
            - --lease={{ include "topofit.name" $it }}
            - --config=/etc/topofit/config/topofit.json
            - --tls-cert=/etc/topofit/tls/tls.crt
            - --tls-key=/etc/topofit/tls/tls.key
            - --tls-client-ca=/etc/topofit/tls/ca.crt
            - --log-level={{ .Values.logLevel }}
            {{- with .Values.service.mapPort }}
            - --map-listen={{ . }}
            {{- end }}
            {{- range .Values.service.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: grpc, containerPort: {{ .Values.service.port }} }
            - { name: http, containerPort: {{ .Values.service.httpPort }} }
          {{- include "topofit.probes" $it | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/topofit/config, readOnly: true }
            - { name: tls, mountPath: /etc/topofit/tls, readOnly: true }
      volumes:
        - { name: config, configMap: { name: {{ include "topofit.name" $it }} } }
        - { name: tls, secret: { secretName: {{ .Values.tls.serviceSecret | default (include "topofit.name" (list . "service-tls")) }} } }
{{- end }}
