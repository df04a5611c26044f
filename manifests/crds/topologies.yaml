apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.muster.dev
spec:
  group: muster.dev
  scope: Cluster
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    singular: topology
    categories: [muster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Levels
          type: string
          jsonPath: .spec.levels
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: The levels of a network, such as blocks, racks and hosts, by which gangs are placed.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The levels.
              type: object
              required: [levels]
              properties:
                levels:
                  description: Widest first. A node belongs to the Topology if it has the label of every level.
                  type: array
                  minItems: 1
                  maxItems: 16
                  x-kubernetes-list-type: atomic
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: levels cannot change; make another Topology
                    - rule: self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))
                      message: each level needs a label of its own
                    - rule: >-
                        !self.exists(each, each.nodeLabel == 'kubernetes.io/hostname')
                        || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname'
                      message: kubernetes.io/hostname can only be the last level
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel:
                        description: The label whose value names a node's domain at this level.
                        type: string
                        maxLength: 317
                        pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
