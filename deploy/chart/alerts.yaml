# The rules of each component. The chart replaces a component's name in capitals by the labels of its metrics, and
# links each alert to its section of docs/alerts.md.
service:
  - alert: TopofitNoLeader
    expr: absent(topofit_leader{SERVICE} == 1)
    for: 3m
    labels: { severity: critical }
    annotations:
      summary: No replica of topofit's service leads, so gangs stay pending.
      description: Look at the service's pods, their logs and their Lease.
  - alert: TopofitOutOfSync
    expr: topofit_synced{SERVICE} == 0 or topofit_synced{OPERATOR} == 0
    for: 10m
    labels: { severity: warning }
    annotations:
      summary: "{{ $labels.pod }} is not in step with the API server."
      description: Its log names the kind that it cannot list or watch.
  - alert: TopofitCallsFailing
    expr: >-
      sum by (namespace) (rate(topofit_call_duration_seconds_count{SERVICE,code=~"INTERNAL|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED"}[5m]))
      / sum by (namespace) (rate(topofit_call_duration_seconds_count{SERVICE}[5m])) > 0.05
    for: 10m
    labels: { severity: warning }
    annotations:
      summary: More than 5% of the calls to topofit's service fail.
      description: Read the service's log, and check whether it is short of CPU.
  - alert: TopofitKubeletRefusals
    expr: max by (namespace) (increase(topofit_kubelet_refusals_total{SERVICE}[30m])) >= 3
    labels: { severity: warning }
    annotations:
      summary: Kubelets keep refusing pods that were bound to them.
      description: The service's log names the nodes. Check their NodeResourceTopologies.
  - alert: TopofitUnlistedDevices
    expr: max by (namespace) (topofit_nodes_with_unlisted_devices{SERVICE}) > 0
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: "{{ $value }} nodes have a device that their NodeResourceTopology does not list."
      description: The service's log names the nodes. Restart their exporters.
  - alert: TopofitWorkNotStarting
    expr: max by (namespace, queue) (topofit_longest_wait_seconds{SERVICE,reason="starts"}) > 300
    for: 15m
    labels: { severity: warning }
    annotations:
      summary: Work in the queue {{ $labels.queue }} has room, but is not bound.
      description: Find it with `topofit queue`, and check its schedulerName and scheduling gates.
  - alert: TopofitQueueBelowGuarantee
    expr: >-
      max by (namespace, queue) (topofit_queue_used{SERVICE} / (topofit_queue_guarantee{SERVICE} > 0)) < 1
      and on (queue) topofit_waiting_gangs{SERVICE,reason=~"cannot-fit|gave-up"}
    for: 30m
    labels: { severity: warning }
    annotations:
      summary: "{{ $labels.queue }} has less than its guarantee while its work waits."
      description: Run `topofit explain --preempt` on the waiting work.
  - alert: TopofitGpusStranded
    expr: >-
      sum by (namespace) (topofit_gpus{SERVICE,state="stranded"}) / sum by (namespace) (topofit_gpus{SERVICE,state="total"}) > 0.2
      and on (namespace) topofit_waiting_gangs{SERVICE,reason="cannot-fit"}
    for: 1h
    labels: { severity: info }
    annotations:
      summary: More than a fifth of the GPUs are free but unusable while work waits.
      description: Run `topofit capacity` for the cause, and `topofit defrag` for the moves that would help.
  - alert: TopofitMetricsStale
    expr: max by (namespace) (topofit_overview_age_seconds{SERVICE}) > 600
    for: 5m
    labels: { severity: info }
    annotations:
      summary: topofit's metrics about the cluster are more than ten minutes old.
      description: Read the service's log.
operator:
  - alert: TopofitOperatorDown
    expr: absent(topofit_leader{OPERATOR} == 1 and topofit_operator_connected{OPERATOR} == 1)
    for: 3m
    labels: { severity: critical }
    annotations:
      summary: No topofit operator both leads and reaches the service, so gated pods stay gated.
      description: Check that the service has a leader, and read the operator's log.
