apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Start, type: string, jsonPath: .spec.start}
        - {name: End, type: string, jsonPath: .spec.end}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Running-At-Start, type: integer, jsonPath: .status.runningAtStartCount}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Overlapping, type: string, jsonPath: '.status.conditions[?(@.type=="Overlapping")].status'}
        - {name: Queues, type: string, priority: 1, jsonPath: .spec.clusterQueues}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keeps nodes for some ClusterQueues, or for maintenance, from one time to another.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: has(self.start) || has(self.end)
                  message: a Reservation needs a start or an end
                - rule: "!has(self.start) || !has(self.end) || self.start < self.end"
                  message: end must be after start
              properties:
                nodeSelector:
                  description: The labels of its nodes. If absent or empty, all nodes.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 63}
                start:
                  description: If absent, it starts when it is created.
                  type: string
                  format: date-time
                end:
                  description: If absent, it lasts until it is deleted.
                  type: string
                  format: date-time
                clusterQueues:
                  description: Whose work may use the nodes in that time. If absent, nobody's.
                  type: array
                  maxItems: 256
                  x-kubernetes-list-type: set
                  items: {type: string, minLength: 1, maxLength: 253}
                noticeSeconds:
                  description: From this long before the start, other work with no run time does not start there.
                  type: integer
                  format: int32
                  default: 86400
                  minimum: 0
                evict:
                  description: Whether other work that still runs at the start is evicted.
                  type: boolean
                  default: false
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                scheduler:
                  description: The install that writes this status.
                  type: string
                phase:
                  type: string
                  enum: [Pending, Draining, Active, Ended, Invalid]
                nodes:
                  description: How many nodes it has.
                  type: integer
                  format: int32
                runningAtStartCount:
                  description: How many pods of other work would still run at the start; or, once it is active, do.
                  type: integer
                  format: int32
                runningAtStart:
                  description: The first 50 of those pods.
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    properties:
                      namespace: {type: string}
                      name: {type: string}
                      node: {type: string}
                      endTime:
                        description: When its declared run time ends, if it has one.
                        type: string
                        format: date-time
                conditions:
                  description: Valid, Overlapping and Drained.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
