apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: podgroups.scheduling.x-k8s.io }
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: { kind: PodGroup, plural: podgroups, shortNames: [pg, pgs] }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Minimum, type: integer, jsonPath: .spec.minMember }
        - { name: Running, type: integer, jsonPath: .status.running }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together. They join by the label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember: { type: integer, minimum: 1 }
                minResources: { type: object, additionalProperties: { x-kubernetes-int-or-string: true } }
                scheduleTimeoutSeconds: { type: integer }
            status:
              type: object
              properties:
                phase: { type: string }
                occupiedBy: { type: string }
                scheduleStartTime: { type: string, format: date-time }
                running: { type: integer }
                succeeded: { type: integer }
                failed: { type: integer }
