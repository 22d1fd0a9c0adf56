image:
  # Where you pushed `topofit` and `topofit-scheduler`.
  registry: ""
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Empty for every interface of IPv4, and "::" for those of IPv6 too.
bindAddress: ""
logLevel: info

# For the pods of all three components.
nodeSelector: {}
tolerations: []
priorityClassName: ""
# Each component's replicas are spread over these node labels. Add topology.kubernetes.io/zone if every node has it.
spreadKeys: [kubernetes.io/hostname]
# A drain takes one replica of a component at a time.
disruptionBudgets: true

# Install the definitions of PodGroup, ElasticQuota and NodeResourceTopology where they are missing.
installDefinitions: true

# A Job that runs `topofit clean-up` after an uninstall.
cleanUp:
  enabled: true
  # Also take the gate out of the templates of running Deployments and the like, which replaces their pods.
  restartWorkloads: false

tls:
  # Secrets with ca.crt, tls.crt and tls.key, as cert-manager writes them. Without them, the chart makes its own.
  serviceSecret: ""
  clientSecret: ""

monitoring:
  # These two need the Prometheus Operator's definitions. The alerts use the metrics that the ServiceMonitor collects.
  serviceMonitor: false
  alerts: false
  # For both, if your Prometheus selects them by label.
  labels: {}
  # Where your team can read docs/alerts.md. Each alert links to its section.
  runbookUrl: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard: false

service:
  enabled: true
  # HOST:PORT by which the clients reach it, if not through the chart's Service.
  address: ""
  replicas: 2
  port: 7443
  httpPort: 9090
  # Serve the live map on this port of the pod's loopback, for `kubectl port-forward`. 0 turns it off.
  mapPort: 0
  # The configuration file, without apiVersion and kind.
  config: {}
  extraArgs: []
  # Not Guaranteed, or a default scheduler with the plugin would wait for the service in order to place it.
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 2Gi }

scheduler:
  enabled: true
  # The schedulerName that it answers to.
  name: topofit
  replicas: 2
  port: 10259
  qps: 500
  gangTimeout: 1m
  extraArgs: []
  resources:
    requests: { cpu: 200m, memory: 256Mi }

operator:
  enabled: true
  replicas: 2
  httpPort: 9091
  gangTimeout: 1m
  # Turn off where scheduler-plugins' controller writes these.
  status: true
  # Suspend a preempted workload until its pods are gone, so that it does not fail. This needs the right to patch it.
  requeue: true
  # Ask Cluster Autoscaler for nodes, by a ProvisioningRequest for each gated gang that lacks room.
  provisionNodes: false
  # Move pods that are labelled topofit.io/movable: "true", to make room for work that has waited. See docs/moves.md.
  moves:
    enabled: false
    after: 10m
    minRuntime: 10m
    rest: 1h
    maxInFlight: 8
    maxPerHour: 32
    timeout: 5m
  # Run PodCliqueSets, on a cluster without Grove's operator.
  workloads: false
  extraArgs: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  webhook:
    enabled: true
    port: 9443
    # Pods with any of these labels are gated too, such as grove.io/podgang or scheduling.x-k8s.io/pod-group.
    podLabels: []
    # The release's own is always left out.
    excludedNamespaces: [kube-system]
