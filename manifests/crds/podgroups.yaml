apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [mpg]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Min, type: integer, jsonPath: .spec.schedulingPolicy.gang.minCount}
        - {name: Members, type: integer, jsonPath: .status.members}
        - {name: Bound, type: integer, jsonPath: .status.bound}
        - {name: Attempt, type: integer, jsonPath: .status.attempt}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Queue, type: string, jsonPath: .spec.queueName, priority: 1}
        - {name: Position, type: integer, jsonPath: .status.position, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: Pods that are scheduled together. A pod joins with the label muster.dev/pod-group.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: How the group is scheduled, and what happens when a member fails.
              type: object
              required: [schedulingPolicy]
              x-kubernetes-validations:
                - rule: "!has(self.roles) || size(self.roles) == 0 || !self.?schedulingPolicy.?basic.hasValue()"
                  message: roles need schedulingPolicy.gang
                - rule: "!has(self.composite) || (!has(self.roles) && !self.?schedulingPolicy.?basic.hasValue())"
                  message: composite needs schedulingPolicy.gang, and cannot go with roles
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
                disruptionMode:
                  description: >-
                    With Single, the default, members above every minimum may be preempted or moved alone.
                    With All, every member is stopped or none.
                  type: string
                  enum: [Single, All]
                composite:
                  description: A tree of groups, in place of minCount. muster writes it for a CompositePodGroup.
                  type: object
                  properties:
                    minGroupCount:
                      description: How many of the root's children must be whole. 0 is the basic policy.
                      type: integer
                      format: int32
                      minimum: 0
                    groups:
                      description: The groups of pods. A pod names its own in spec.schedulingGroup.
                      type: array
                      maxItems: 1024
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 253, description: The name of the Kubernetes PodGroup.}
                          parent: {type: string, maxLength: 253, description: "One of composites, or else the root."}
                          minCount: {type: integer, format: int32, minimum: 0, description: "How many members make it whole. 0 is the basic policy."}
                          disruptionMode: {type: string, enum: [Single, All], description: "With All, it is preempted whole or not at all."}
                          topology:
                            description: A topology for the pods at or below it.
                            type: object
                            properties:
                              required: {type: string, maxLength: 317, description: A node label.}
                    composites:
                      description: The groups of groups below the root.
                      type: array
                      maxItems: 1024
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 253, description: The name of the CompositePodGroup.}
                          parent: {type: string, maxLength: 253, description: "One of composites, or else the root."}
                          minCount: {type: integer, format: int32, minimum: 0, description: "How many whole children make it whole. 0 is the basic policy."}
                          disruptionMode: {type: string, enum: [Single, All], description: "With All, it is preempted whole or not at all."}
                          topology:
                            description: A topology for the pods at or below it.
                            type: object
                            properties:
                              required: {type: string, maxLength: 317, description: A node label.}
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
                memberFailurePolicy:
                  description: >-
                    What happens when a member fails, vanishes or loses its node. RestartMember, the default,
                    waits for a replacement. RestartGroup stops all members and begins a new attempt.
                    FailGroup stops all members for good.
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
                  description: Where the group is in its life.
                  type: string
                  enum: [PendingGroup, WaitingCapacity, Feasible, Bound, Running, Succeeded, Failed, Cancelled]
                attempt: {type: integer, description: Rises each time that the whole group is restarted or evicted.}
                reason: {type: string, description: "Why it is in this phase, in one word."}
                message: {type: string, description: The same for people.}
                lastTransitionTime: {type: string, format: date-time, description: When the phase or attempt changed.}
                observedGeneration: {type: integer, format: int64, description: The spec that this status is about.}
                scheduler: {type: string, description: The install of muster that looks after the group.}
                minCount: {type: integer, description: The minCount that this attempt is held to.}
                roleMinCounts:
                  description: The same for each role.
                  type: object
                  additionalProperties: {type: integer}
                roleSucceeded:
                  description: Members that have succeeded, by role and subgroup.
                  type: object
                  additionalProperties: {type: integer}
                members: {type: integer, description: "Pods of this attempt that wait, run or have succeeded."}
                feasible: {type: integer, description: Members that had a place at the last try.}
                bound: {type: integer, description: Members that are on a node and have not ended.}
                running: {type: integer, description: Members that run on a ready node.}
                succeeded: {type: integer, description: Members that have succeeded.}
                failed: {type: integer, description: Failed members that still exist.}
                position: {type: integer, description: "Its place in its queue's line, from 1. Approximate beyond 10."}
                projectedStart: {type: string, format: date-time, description: When declared run times leave room for it.}
                startTime: {type: string, format: date-time, description: When this attempt became whole.}
                degradedSince: {type: string, format: date-time, description: When it fell below minCount.}
                domain: {type: string, description: The value of the topology label on its nodes.}
                topologyAssignment:
                  description: The domains that its members are in.
                  type: object
                  properties:
                    levels: {type: array, items: {type: string}, description: "Node labels, widest first."}
                    domains:
                      description: In the order of ranks.
                      type: array
                      items:
                        type: object
                        properties:
                          values: {type: array, items: {type: string}, description: One for each level.}
                          count: {type: integer, description: How many members are there.}
                commit:
                  description: The journal of binds under way, from which a new leader finishes or undoes them.
                  type: object
                  required: [pods, need, deadline]
                  properties:
                    pods: {type: array, items: {type: string}, description: The UIDs of the pods.}
                    nodes: {type: array, items: {type: string}, description: The nodes that a new leader tries first.}
                    need: {type: integer, description: How many of them make the gang whole.}
                    deadline: {type: string, format: date-time, description: By then it is whole or being undone.}
                eviction:
                  description: The journal of members that are being stopped.
                  type: object
                  required: [pods, reason]
                  properties:
                    pods: {type: array, items: {type: string}, description: The UIDs of the pods.}
                    reason: {type: string, description: "Why, in one word."}
                    message: {type: string, description: The same for people.}
                earlierMembers:
                  description: The UIDs of the pods that had ended when the group was reopened. They no longer count.
                  type: array
                  items: {type: string}
                backoff:
                  description: Set by a rollback or a start timeout, until the group runs.
                  type: object
                  required: [rollbacks, until]
                  properties:
                    rollbacks: {type: integer, description: How many commits in a row were rolled back or did not start in time.}
                    until: {type: string, format: date-time, description: It is not tried before then.}
                    bindFirst: {type: string, description: "The member that failed, which is bound first next time."}
                conditions:
                  description: Admitted and Healthy.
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
                history:
                  description: The latest changes of phase or attempt, oldest first.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [phase, attempt, reason, time]
                    properties:
                      phase: {type: string}
                      attempt: {type: integer}
                      reason: {type: string}
                      time: {type: string, format: date-time}
