apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: Cohort
    listKind: CohortList
    plural: cohorts
    singular: cohort
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Parent
          type: string
          jsonPath: .spec.parentName
        - name: Active
          type: string
          jsonPath: .status.conditions[?(@.type=="Active")].status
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
          description: A set of ClusterQueues and other cohorts that lend each other unused quota.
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
                parentName:
                  description: The cohort above. Absent for a root.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                resourceGroups:
                  description: Quota that is added to what the members lend, and limits on the cohort
                    as a whole.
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
                admissionScope:
                  description: With UsageBasedAdmissionFairSharing, the member that has borrowed least
                    borrows first.
                  type: object
                  properties:
                    admissionMode:
                      type: string
                      enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
              x-kubernetes-validations:
                - rule: has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g,
                    g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit) && !has(r.lendingLimit))))
                  message: a borrowingLimit or lendingLimit needs parentName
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
                fairSharing:
                  type: object
                  properties:
                    weightedShare:
                      description: In thousandths, the largest part of any lendable resource that it borrows,
                        over its weight.
                      type: integer
                      format: int64
