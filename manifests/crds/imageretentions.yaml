apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imageretentions.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: ImageRetention
    listKind: ImageRetentionList
    plural: imageretentions
    singular: imageretention
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Previous, type: integer, jsonPath: .spec.previousReleases}
        - {name: Copies, type: integer, jsonPath: .spec.copies}
        - {name: Retained, type: string, jsonPath: '.status.conditions[?(@.type=="Retained")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Retained")].reason'}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Retained")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keeps the images of recent releases on nodes, safe from the kubelet's garbage collector.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [selector]
              properties:
                selector:
                  description: >-
                    Selects Deployments, StatefulSets and Workloads in this namespace, by their own labels or
                    those of their pod template. An empty selector selects all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string, maxLength: 63}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, minLength: 1, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 256
                            items: {type: string, maxLength: 63}
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                previousReleases:
                  description: How many releases before the current one to keep, for each selected object.
                  type: integer
                  format: int32
                  default: 2
                  minimum: 0
                  maximum: 50
                copies:
                  description: >-
                    On how many nodes to keep each image, spread over zones. If absent, on every node that
                    the release may run on.
                  type: integer
                  format: int32
                  minimum: 1
                  maximum: 5000
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                releases:
                  description: The releases that are kept, newest first. This record outlives pruned ReplicaSets.
                  type: array
                  items:
                    type: object
                    required: [source, name, revision]
                    properties:
                      source:
                        description: Deployment/NAME, StatefulSet/NAME, or Workload.
                        type: string
                      sourceUID: {type: string}
                      name:
                        description: The ReplicaSet, ControllerRevision or Workload.
                        type: string
                      revision:
                        description: Its place in the source's history. For a Workload, when it was created.
                        type: integer
                        format: int64
                      current: {type: boolean}
                      images:
                        type: array
                        items:
                          type: object
                          required: [image]
                          properties:
                            image:
                              description: As the pod template names it.
                              type: string
                            digest:
                              description: What the release's pods ran, if their status said.
                              type: string
                            volume:
                              description: The release mounts it as an image volume, and so does its holder.
                              type: boolean
                            holder:
                              description: The DaemonSet or Deployment that holds it.
                              type: string
                            readyCopies: {type: integer, format: int32}
                            desiredCopies: {type: integer, format: int32}
                            placement:
                              description: What the holder takes from the release's pod template.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                conditions:
                  description: Retained is true while every image has all of its copies.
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
