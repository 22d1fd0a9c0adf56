# Two teams that share examples/gpu-cluster: topofit queue -f examples/gpu-cluster --config examples/teams.yaml
apiVersion: topofit.io/v1
kind: Configuration
queues:
  teams:
    - { name: research, namespaces: [lab], guarantee: { nvidia.com/gpu: 16 }, weight: 2 }
    - { name: serving, namespaces: [serving], guarantee: { nvidia.com/gpu: 8 }, ceiling: { nvidia.com/gpu: 16 } }
