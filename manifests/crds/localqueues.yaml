apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    singular: localqueue
    shortNames: [lq]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: ClusterQueue
          type: string
          jsonPath: .spec.clusterQueue
        - name: Active
          type: string
          jsonPath: .status.conditions[?(@.type=="Active")].status
        - name: Pending
          type: integer
          jsonPath: .status.pendingWorkloads
        - name: Admitted
          type: integer
          jsonPath: .status.admittedWorkloads
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Active")].reason
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A namespace's way into a ClusterQueue. Work that names no queue uses the one named
            default.
          type: object
          required: [spec]
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required: [clusterQueue]
              properties:
                clusterQueue:
                  description: The ClusterQueue that is charged.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: clusterQueue is immutable
                stopPolicy:
                  description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                  type: string
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      description: Its past usage is divided by this, in a ClusterQueue that goes by past usage.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maxLength: 64
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      default: 1
                      x-kubernetes-validations:
                        - rule: type(self) == int || !isQuantity(self) || quantity(self).compareTo(quantity('0'))
                            == 0 || quantity(self).isGreaterThan(quantity('1n'))
                          message: weight must be 0 or above 1e-9
            status:
              description: Written by muster.
              type: object
              properties:
                conditions:
                  description: Active says whether work is admitted. FieldsIgnored names what muster does
                    not act on.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum: ['True', 'False', Unknown]
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                        format: int64
                pendingWorkloads:
                  description: Pods, gangs and Jobs that wait.
                  type: integer
                  format: int32
                reservingWorkloads:
                  description: Those that run or have room held.
                  type: integer
                  format: int32
                admittedWorkloads:
                  description: Those that run.
                  type: integer
                  format: int32
                flavorsReservation:
                  description: What running pods and held room are charged.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                      resources:
                        type: array
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name]
                          properties:
                            name:
                              type: string
                            total:
                              x-kubernetes-int-or-string: true
                flavorsUsage:
                  description: What running pods are charged.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                      resources:
                        type: array
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name]
                          properties:
                            name:
                              type: string
                            total:
                              x-kubernetes-int-or-string: true
