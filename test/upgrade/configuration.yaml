# Every key that the first release reads, but for the load's source.
apiVersion: topofit.io/v1
kind: Configuration
strategy: least-allocated
weights: { nvidia.com/gpu: 5 }
levels: [example.com/rack]
searchBudget: 50000
kubelet:
  cpuManagerPolicy: static
  memoryManagerPolicy: none
  fullPcpusOnly: true
  threadsPerCore: 4
  preferClosestNumaNodes: true
preemption: { enabled: false }
starvation: { after: 30m, minPods: 3, maxGangs: 2, backfill: 90s }
load:
  interval: 10s
  maxAge: 2m
  targetUtilization: 60
  defaultRequestsMultiplier: 2
  defaultMilliCpus: 500
  safeVarianceMargin: 2
  safeVarianceSensitivity: 2
  smoothingWindowSize: 4
  cpuLimitWeight: 0.25
  memoryLimitWeight: 0.75
