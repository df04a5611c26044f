apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    singular: clusterqueue
    shortNames: [cq]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Cohort
          type: string
          jsonPath: .spec.cohortName
        - name: Active
          type: string
          jsonPath: .status.conditions[?(@.type=="Active")].status
        - name: Pending
          type: integer
          jsonPath: .status.pendingWorkloads
        - name: Admitted
          type: integer
          jsonPath: .status.admittedWorkloads
        - name: Share
          type: integer
          jsonPath: .status.fairSharing.weightedShare
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Active")].reason
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A tenant's quota, and its rules for borrowing and taking back.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                cohortName:
                  description: The cohort that it borrows from and lends to. No Cohort object need exist.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                resourceGroups:
                  description: A pod that asks for a resource in none of these is not admitted.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [coveredResources, flavors]
                    properties:
                      coveredResources:
                        description: Resources that a pod takes from one flavor together.
                        type: array
                        minItems: 1
                        maxItems: 64
                        items:
                          type: string
                          maxLength: 317
                          minLength: 1
                      flavors:
                        description: In order of preference.
                        type: array
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name, resources]
                          properties:
                            name:
                              description: A ResourceFlavor.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            resources:
                              description: A quota for each covered resource, in the same order.
                              type: array
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [name]
                              items:
                                type: object
                                required: [name, nominalQuota]
                                properties:
                                  name:
                                    type: string
                                    maxLength: 317
                                    minLength: 1
                                  nominalQuota:
                                    description: The guarantee.
                                    x-kubernetes-int-or-string: true
                                    minimum: 0
                                    maxLength: 64
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                                  borrowingLimit:
                                    description: The most that may be used above the guarantee. Absent
                                      means no limit.
                                    x-kubernetes-int-or-string: true
                                    minimum: 0
                                    maxLength: 64
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                                  lendingLimit:
                                    description: The most that others may use of the guarantee. Absent
                                      means all of it.
                                    x-kubernetes-int-or-string: true
                                    minimum: 0
                                    maxLength: 64
                                    pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    x-kubernetes-validations:
                      - rule: self.flavors.all(f, f.resources.map(r, r.name) == self.coveredResources)
                        message: each flavor must list the coveredResources, in their order
                      - rule: size(self.flavors) * size(self.coveredResources) <= 512
                        message: a resource group may have at most 512 quotas
                  x-kubernetes-validations:
                    - rule: self.all(g, g.coveredResources.all(r, self.exists_one(h, r in h.coveredResources)))
                      message: a resource may be in only one resource group
                    - rule: self.map(g, size(g.coveredResources)).sum() <= 256 && self.map(g, size(g.flavors)).sum()
                        <= 256
                      message: there may be at most 256 resources and 256 flavors
                namespaceSelector:
                  description: The namespaces that may use this queue. Absent means none, and {} means
                    all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      type: array
                      maxItems: 256
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                            enum: [In, NotIn, Exists, DoesNotExist]
                          values:
                            type: array
                            items:
                              type: string
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                              > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                queueingStrategy:
                  description: Both go by priority, then age. Under StrictFIFO nothing passes a head that
                    cannot start.
                  type: string
                  enum: [BestEffortFIFO, StrictFIFO]
                  default: BestEffortFIFO
                preemption:
                  description: Whom this queue's waiting work may evict.
                  type: object
                  default: {}
                  properties:
                    withinClusterQueue:
                      description: Work of this queue.
                      type: string
                      enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
                      default: Never
                    reclaimWithinCohort:
                      description: Work of queues that are borrowing.
                      type: string
                      enum: [Never, LowerPriority, Any]
                      default: Never
                    borrowWithinCohort:
                      description: Whether work that must itself borrow may evict borrowers. Used only
                        without fair sharing.
                      type: object
                      default: {}
                      properties:
                        policy:
                          type: string
                          enum: [Never, LowerPriority]
                          default: Never
                        maxPriorityThreshold:
                          description: The highest priority that may be evicted so.
                          type: integer
                          format: int32
                  x-kubernetes-validations:
                    - rule: self.?reclaimWithinCohort.orValue('Never') != 'Never' || self.?borrowWithinCohort.?policy.orValue('Never')
                        == 'Never'
                      message: borrowWithinCohort needs reclaimWithinCohort
                flavorFungibility:
                  description: When to pass over a flavor for a later one.
                  type: object
                  default: {}
                  properties:
                    whenCanBorrow:
                      description: TryNextFlavor looks for a flavor that needs no borrowing first.
                      type: string
                      enum: [MayStopSearch, TryNextFlavor]
                      default: MayStopSearch
                    whenCanPreempt:
                      description: MayStopSearch preempts in a flavor rather than take a later one.
                      type: string
                      enum: [MayStopSearch, TryNextFlavor]
                      default: TryNextFlavor
                    preference:
                      description: Which is better when one flavor needs borrowing and another preemption.
                      type: string
                      enum: [BorrowingOverPreemption, PreemptionOverBorrowing]
                  x-kubernetes-validations:
                    - rule: '!has(self.preference) || (self.whenCanBorrow == ''TryNextFlavor'' && self.whenCanPreempt
                        == ''TryNextFlavor'')'
                      message: preference needs whenCanBorrow and whenCanPreempt to be TryNextFlavor
                fairSharing:
                  type: object
                  properties:
                    weight:
                      description: Its share is divided by this, so twice the weight gets twice as much
                        of what is lent.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maxLength: 64
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      default: 1
                      x-kubernetes-validations:
                        - rule: type(self) == int || !isQuantity(self) || quantity(self).compareTo(quantity('0'))
                            == 0 || quantity(self).isGreaterThan(quantity('1n'))
                          message: weight must be 0 or above 1e-9
                stopPolicy:
                  description: Hold admits nothing new. HoldAndDrain also evicts what runs.
                  type: string
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                admissionScope:
                  description: With UsageBasedAdmissionFairSharing, the LocalQueue and then the user that
                    has used least goes first.
                  type: object
                  properties:
                    admissionMode:
                      type: string
                      enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
                limits:
                  description: Work that is over a limit waits, and blocks no other.
                  type: object
                  properties:
                    perUser:
                      description: By resource, the most that one user may have at one time.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        minimum: 0
                        maxLength: 64
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                    defaultRunSeconds:
                      description: The run time of work that will finish and declares none. It is enforced.
                      type: integer
                      minimum: 1
                      maximum: 999999999
                    maxRunSeconds:
                      description: Work that declares more waits. It is also the default, if none is set.
                      type: integer
                      minimum: 1
                      maximum: 999999999
                    minRunSeconds:
                      description: Work is not preempted or moved until it has run for this long.
                      type: integer
                      minimum: 0
                      maximum: 999999999
                    priorityClasses:
                      description: Work that names another PriorityClass or WorkloadPriorityClass waits.
                      type: array
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 253
                    budget:
                      description: Once it is spent, nothing new starts. What runs goes on.
                      type: object
                      required: [resourceHours]
                      properties:
                        resourceHours:
                          description: By resource, the amount times hours that may be used in the period.
                          type: object
                          minProperties: 1
                          maxProperties: 64
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            minimum: 0
                            maxLength: 64
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                        periodDays:
                          description: A day's usage counts until this many days after that day, in UTC.
                          type: integer
                          minimum: 1
                          maximum: 366
                          default: 30
                  x-kubernetes-validations:
                    - rule: '!has(self.defaultRunSeconds) || !has(self.maxRunSeconds) || self.defaultRunSeconds
                        <= self.maxRunSeconds'
                      message: defaultRunSeconds is above maxRunSeconds
                admissionChecksStrategy:
                  description: muster runs no admission checks, so a queue that lists any is inactive.
                  type: object
                  properties:
                    admissionChecks:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name:
                            type: string
                          onFlavors:
                            type: array
                            items:
                              type: string
                concurrentAdmissionPolicy:
                  description: Not acted on, as the status reports.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              x-kubernetes-validations:
                - rule: has(self.cohortName) || !has(self.resourceGroups) || self.resourceGroups.all(g,
                    g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))
                  message: a borrowingLimit or lendingLimit needs cohortName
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
                            borrowed:
                              description: The part above the nominal quota.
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
                            borrowed:
                              description: The part above the nominal quota.
                              x-kubernetes-int-or-string: true
                fairSharing:
                  type: object
                  properties:
                    weightedShare:
                      description: In thousandths, the largest part of any lendable resource that it borrows,
                        over its weight.
                      type: integer
                      format: int64
