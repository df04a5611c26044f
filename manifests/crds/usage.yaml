# The usage account. Only muster writes these, and `muster usage` reads them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usageaccounts.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: UsageAccount
    listKind: UsageAccountList
    plural: usageaccounts
    singular: usageaccount
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: One install's usage today, and what it needs of earlier days to schedule.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            scheduler:
              description: The name of the install that keeps it.
              type: string
            days:
              description: By date, in UTC.
              type: object
              additionalProperties:
                description: What was used that day, by LocalQueue.
                type: array
                items:
                  type: object
                  properties:
                    clusterQueue:
                      type: string
                    namespace:
                      type: string
                    localQueue:
                      type: string
                    resources:
                      type: array
                      items:
                        type: string
                    users:
                      description: For each user, the seconds of each of the resources. CPU is in cores.
                      type: object
                      additionalProperties:
                        type: array
                        items:
                          type: number
            through:
              description: Usage is counted up to this time, in seconds since the epoch.
              type: number
            writerSince:
              description: When the process that wrote this began to lead.
              type: number
            recent:
              description: Usage that fades with the half-life, for fair share.
              type: array
              items:
                type: object
                properties:
                  clusterQueue:
                    type: string
                  namespace:
                    type: string
                  localQueue:
                    type: string
                  resources:
                    type: array
                    items:
                      type: string
                  users:
                    description: For each user, the seconds of each of the resources. CPU is in cores.
                    type: object
                    additionalProperties:
                      type: array
                      items:
                        type: number
            borrowed:
              description: By Kind/name, the share that it has borrowed times seconds. It fades too.
              type: object
              x-kubernetes-map-type: atomic
              additionalProperties:
                type: number
            budgets:
              description: What each ClusterQueue with a budget used on the earlier days of its period.
              type: array
              items:
                type: object
                properties:
                  clusterQueue:
                    type: string
                  firstDay:
                    type: string
                  lastDay:
                    type: string
                  resourceSeconds:
                    type: object
                    additionalProperties:
                      type: number
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterusagerecords.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: ClusterUsageRecord
    listKind: ClusterUsageRecordList
    plural: clusterusagerecords
    singular: clusterusagerecord
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: One install's usage on a day that has ended.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            scheduler:
              description: The name of the install that keeps it.
              type: string
            days:
              description: By date, in UTC.
              type: object
              additionalProperties:
                description: What was used that day, by LocalQueue.
                type: array
                items:
                  type: object
                  properties:
                    clusterQueue:
                      type: string
                    namespace:
                      type: string
                    localQueue:
                      type: string
                    resources:
                      type: array
                      items:
                        type: string
                    users:
                      description: For each user, the seconds of each of the resources. CPU is in cores.
                      type: object
                      additionalProperties:
                        type: array
                        items:
                          type: number
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: UsageRecord
    listKind: UsageRecordList
    plural: usagerecords
    singular: usagerecord
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A copy of one namespace's usage in one month, for its tenants to read.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            scheduler:
              description: The name of the install that keeps it.
              type: string
            days:
              description: By date, in UTC.
              type: object
              additionalProperties:
                description: What was used that day, by LocalQueue.
                type: array
                items:
                  type: object
                  properties:
                    clusterQueue:
                      type: string
                    namespace:
                      type: string
                    localQueue:
                      type: string
                    resources:
                      type: array
                      items:
                        type: string
                    users:
                      description: For each user, the seconds of each of the resources. CPU is in cores.
                      type: object
                      additionalProperties:
                        type: array
                        items:
                          type: number
