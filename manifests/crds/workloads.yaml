apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    singular: workload
    shortNames: [mwl]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Attempt, type: integer, jsonPath: .status.attempt}
        - {name: Retries, type: integer, jsonPath: .status.retries}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: PodGroup, type: string, jsonPath: .status.podGroup, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: Pods that run to completion as a gang. Each attempt has a PodGroup and pods of its own.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Only maxRetries can be changed.
              type: object
              required: [podSets]
              x-kubernetes-validations:
                - rule: has(self.group) == has(oldSelf.group) && (!has(self.group) || self.group == oldSelf.group)
                  message: spec.group cannot be changed; create a new Workload
                - rule: >-
                    self.?group.?schedulingPolicy.?gang.?minCount.orValue(0) <= self.podSets.map(s, s.count).sum()
                  message: spec.group has a minCount above the number of pods in spec.podSets
                - rule: "!has(self.successPodSet) || self.podSets.exists(s, s.name == self.successPodSet)"
                  message: spec.successPodSet must be the name of an entry of spec.podSets
                - rule: >-
                    has(self.successPodSet) == has(oldSelf.successPodSet)
                    && (!has(self.successPodSet) || self.successPodSet == oldSelf.successPodSet)
                  message: spec.successPodSet cannot be changed; create a new Workload
              properties:
                podSets:
                  description: The kinds of pod, such as a launcher and its workers.
                  type: array
                  minItems: 1
                  maxItems: 32
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: spec.podSets cannot be changed; create a new Workload
                    - rule: self.all(a, self.exists_one(b, a.name == b.name))
                      message: each entry needs a name of its own
                  items:
                    type: object
                    required: [name, template]
                    properties:
                      name:
                        description: Part of its pods' names.
                        type: string
                        maxLength: 30
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                      count:
                        description: How many pods.
                        type: integer
                        format: int32
                        minimum: 1
                        default: 1
                      template:
                        description: A pod template. restartPolicy defaults to Never, and schedulerName to muster.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                successPodSet:
                  description: Once this set's pods have succeeded, so has the Workload, and the others are stopped.
                  type: string
                  maxLength: 30
                maxRetries:
                  description: How many failures are followed by another try. Preemption is not a failure.
                  type: integer
                  format: int32
                  minimum: 0
                  default: 3
                group:
                  description: The spec of each attempt's PodGroup. By default it is a gang of all the pods.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.roles) || size(self.roles) == 0 || !self.?schedulingPolicy.?basic.hasValue()"
                      message: roles need schedulingPolicy.gang
                  properties:
                    schedulingPolicy:
                      description: Either gang or basic.
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.gang) != has(self.basic)
                          message: "set exactly one of gang and basic, as in {gang: {minCount: 4}} or {basic: {}}"
                      properties:
                        gang:
                          description: No member is bound until minCount of them fit together.
                          type: object
                          required: [minCount]
                          properties:
                            minCount:
                              description: How many members must start together. Further ones bind as room allows.
                              type: integer
                              format: int32
                              minimum: 1
                        basic:
                          description: Members are placed one by one.
                          type: object
                    roles:
                      description: Kinds of member, each with a minimum that must be met as well as the gang's.
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name, minCount]
                        x-kubernetes-validations:
                          - rule: "!has(self.subGroupSize) || self.subGroupSize < 1 || self.minCount % self.subGroupSize == 0"
                            message: minCount counts pods, so it must be a multiple of subGroupSize
                        properties:
                          name:
                            description: The value of its members' label muster.dev/role.
                            type: string
                            maxLength: 63
                            pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                          minCount:
                            description: How many of its members the group needs. Further ones bind as room allows.
                            type: integer
                            format: int32
                            minimum: 0
                          labelSelector:
                            description: Its members, in place of those with the label muster.dev/role.
                            type: object
                            properties:
                              matchLabels:
                                type: object
                                additionalProperties: {type: string}
                              matchExpressions:
                                type: array
                                items:
                                  type: object
                                  required: [key, operator]
                                  properties:
                                    key: {type: string}
                                    operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                    values: {type: array, items: {type: string}}
                          matchLabelKeys:
                            description: Members with equal values of these labels form a subgroup.
                            type: array
                            maxItems: 16
                            items: {type: string, maxLength: 317}
                          subGroupSize:
                            description: A subgroup starts, counts and stays only with this many members.
                            type: integer
                            format: int32
                            minimum: 1
                          topology:
                            description: A topology for this role's members alone, or for each of its subgroups.
                            type: object
                            x-kubernetes-validations:
                              - rule: >-
                                  (has(self.required) ? 1 : 0) + (has(self.preferred) ? 1 : 0) + (has(self.unconstrained) ? 1 : 0) == 1
                                  || (has(self.slices) && !has(self.required) && !has(self.preferred))
                                message: "set exactly one of required and preferred, as in {required: topology.kubernetes.io/zone}; or unconstrained, or only slices"
                            properties:
                              required:
                                description: A node label. The members wait until one domain has room.
                                type: string
                                maxLength: 317
                                pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                              preferred:
                                description: A node label. If no domain has room, the members take as few as they can.
                                type: string
                                maxLength: 317
                                pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                              unconstrained: {type: boolean, description: "Anywhere, filling gaps, with the ranks in order."}
                              slices:
                                description: Each run of size consecutive ranks lies in one domain.
                                type: object
                                required: [required, size]
                                properties:
                                  required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                                  size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
                                  slices:
                                    description: How each slice is cut up in its turn.
                                    type: object
                                    required: [required, size]
                                    properties:
                                      required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                                      size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
                                      slices:
                                        description: How each slice is cut up in its turn.
                                        type: object
                                        required: [required, size]
                                        properties:
                                          required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                                          size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
                    queueName:
                      description: The LocalQueue that is charged. It overrides the members' own.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                    priorityClassName:
                      description: A WorkloadPriorityClass. Without one the group has its lowest member's priority.
                      type: string
                      maxLength: 253
                      pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                    minResources:
                      description: Room for the whole group, held from admission for members that do not exist yet.
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        minimum: 0
                        maxLength: 64
                        pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                    scheduleTimeoutSeconds:
                      description: A group that has not started this long after its creation is Cancelled.
                      type: integer
                      format: int32
                      minimum: 1
                    maxRunSeconds:
                      description: The group is stopped, and Failed, this long after it starts. Allows backfill.
                      type: integer
                      format: int32
                      minimum: 1
                    disruptionMode:
                      description: >-
                        With Single, the default, members above every minimum may be preempted or moved alone.
                        With All, every member is stopped or none.
                      type: string
                      enum: [Single, All]
                    memberFailurePolicy:
                      description: >-
                        What happens when a member fails, vanishes or loses its node. RestartMember replaces
                        that pod. Otherwise the attempt ends.
                      type: string
                      enum: [RestartMember, RestartGroup, FailGroup]
                    topology:
                      description: Keeps the members close together in the network.
                      type: object
                      x-kubernetes-validations:
                        - rule: >-
                            (has(self.required) ? 1 : 0) + (has(self.preferred) ? 1 : 0) + (has(self.unconstrained) ? 1 : 0) == 1
                            || (has(self.slices) && !has(self.required) && !has(self.preferred))
                          message: "set exactly one of required and preferred, as in {required: topology.kubernetes.io/zone}; or unconstrained, or only slices"
                      properties:
                        required:
                          description: A node label. The members wait until one domain has room.
                          type: string
                          maxLength: 317
                          pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                        preferred:
                          description: A node label. If no domain has room, the members take as few as they can.
                          type: string
                          maxLength: 317
                          pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                        unconstrained: {type: boolean, description: "Anywhere, filling gaps, with the ranks in order."}
                        slices:
                          description: Each run of size consecutive ranks lies in one domain.
                          type: object
                          required: [required, size]
                          properties:
                            required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                            size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
                            slices:
                              description: How each slice is cut up in its turn.
                              type: object
                              required: [required, size]
                              properties:
                                required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                                size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
                                slices:
                                  description: How each slice is cut up in its turn.
                                  type: object
                                  required: [required, size]
                                  properties:
                                    required: {type: string, minLength: 1, maxLength: 317, description: The node label of the slices' level.}
                                    size: {type: integer, format: int32, minimum: 1, description: How many pods a slice has.}
            status:
              description: Written by muster alone.
              type: object
              properties:
                phase:
                  description: Backoff is the wait between two attempts.
                  type: string
                  enum: [Pending, Running, Backoff, Succeeded, Failed, Cancelled]
                reason: {type: string, description: "Why it is in this phase, in one word."}
                message: {type: string, description: The same for people.}
                attempt: {type: integer, description: "The current attempt, from 1."}
                retries: {type: integer, description: How many of maxRetries are spent.}
                podGroup: {type: string, description: The name of this attempt's PodGroup.}
                lastTransitionTime: {type: string, format: date-time, description: When the phase changed.}
                observedGeneration: {type: integer, format: int64, description: The spec that this status is about.}
                startTime: {type: string, format: date-time, description: When this attempt's gang was bound.}
                retryTime: {type: string, format: date-time, description: No new pod is made before then.}
                replacing: {type: string, description: The UID of the failed pod that a retry was last spent on.}
                succeededIndexes: {type: string, description: "The ranks of the pods that have succeeded, as in 0-3,5."}
