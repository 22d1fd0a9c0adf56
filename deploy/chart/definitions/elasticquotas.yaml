apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: elasticquotas.scheduling.x-k8s.io }
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: { kind: ElasticQuota, plural: elasticquotas, shortNames: [eq, eqs] }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Used, type: string, jsonPath: .status.used }
        - { name: Min, type: string, jsonPath: .spec.min }
        - { name: Max, type: string, jsonPath: .spec.max }
      schema:
        openAPIV3Schema:
          type: object
          description: What a namespace is guaranteed, and how much it may use by borrowing.
          properties:
            spec:
              type: object
              properties:
                min: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
                max: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
            status:
              type: object
              properties:
                used: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
