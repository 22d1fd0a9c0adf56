# A router, and groups of a leader and two workers that each stay on one node. The workers start after their leader.
apiVersion: grove.io/v1alpha1
kind: ClusterTopologyBinding
metadata: { name: fabric }
spec:
  levels:
    - { domain: rack, key: example.com/rack }
    - { domain: host, key: kubernetes.io/hostname }
---
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata: { name: chat }
spec:
  replicas: 1
  template:
    topologyConstraint: { topologyName: fabric, pack: { required: rack } }
    cliqueStartupType: CliqueStartupTypeExplicit
    podCliqueScalingGroups:
      - name: decode
        cliqueNames: [leader, worker]
        replicas: 2
        topologyConstraint: { pack: { required: host } }
        scaleConfig: { maxReplicas: 4 }
    cliques:
      - name: router
        spec:
          roleName: router
          replicas: 2
          podSpec: { containers: [{ name: main, image: nginx, resources: { requests: { cpu: 1 } } }] }
      - name: leader
        spec:
          roleName: leader
          replicas: 1
          podSpec: { containers: [{ name: main, image: nginx, resources: { requests: { cpu: 1 } } }] }
      - name: worker
        spec:
          roleName: worker
          replicas: 2
          startsAfter: [leader]
          podSpec: { containers: [{ name: main, image: nginx, resources: { limits: { nvidia.com/gpu: 1 } } }] }
