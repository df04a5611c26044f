apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    singular: workloadpriorityclass
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Value
          type: integer
          jsonPath: .value
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A priority for queueing and preemption in muster. It leaves the pods' own priority
            alone.
          type: object
          required: [value]
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            value:
              description: Higher goes first.
              type: integer
              format: int32
            description:
              description: When to use this class.
              type: string
              maxLength: 2048
