apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    singular: resourceflavor
    shortNames: [rf]
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Node labels
          type: string
          jsonPath: .spec.nodeLabels
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A kind of node that quota is given for, such as spot instances or one model of
            GPU.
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
                nodeLabels:
                  description: Pods charged to this flavor go only on nodes with these labels.
                  type: object
                  maxProperties: 8
                  additionalProperties:
                    type: string
                nodeTaints:
                  description: Only pods that tolerate these are given this flavor.
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key:
                        type: string
                        maxLength: 317
                        minLength: 1
                      value:
                        type: string
                        maxLength: 63
                      effect:
                        type: string
                        enum: [NoSchedule, PreferNoSchedule, NoExecute]
                      timeAdded:
                        type: string
                        format: date-time
                tolerations:
                  description: Added to pods that are given this flavor.
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                        maxLength: 317
                      operator:
                        type: string
                        enum: [Equal, Exists]
                      value:
                        type: string
                        maxLength: 63
                      effect:
                        type: string
                        enum: ['', NoSchedule, PreferNoSchedule, NoExecute]
                      tolerationSeconds:
                        type: integer
                        format: int64
                    x-kubernetes-validations:
                      - rule: (has(self.key) && self.key != '') || (has(self.operator) && self.operator
                          == 'Exists')
                        message: with no key, the operator must be Exists
                      - rule: '!has(self.operator) || self.operator != ''Exists'' || !has(self.value)
                          || self.value == '''''
                        message: the operator Exists takes no value
                      - rule: '!has(self.tolerationSeconds) || (has(self.effect) && self.effect == ''NoExecute'')'
                        message: tolerationSeconds needs the effect NoExecute
                topologyName:
                  description: The Topology by whose levels gangs are placed in this flavor.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              x-kubernetes-validations:
                - rule: '!has(self.topologyName) || (has(self.nodeLabels) && size(self.nodeLabels) > 0)'
                  message: topologyName needs at least one of nodeLabels
                - rule: '!has(oldSelf.topologyName) || (has(self.topologyName) && self.topologyName ==
                    oldSelf.topologyName)'
                  message: topologyName cannot change once it is set
