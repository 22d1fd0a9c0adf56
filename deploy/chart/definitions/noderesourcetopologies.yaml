apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in until an exporter installs its own" }
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names: { kind: NodeResourceTopology, plural: noderesourcetopologies, shortNames: [node-res-topo] }
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: A node's NUMA zones, and what is free in each.
          required: [zones]
          properties:
            topologyPolicies: { type: array, items: { type: string } }
            attributes: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
            zones: { type: array, items: { type: object, x-kubernetes-preserve-unknown-fields: true } }
