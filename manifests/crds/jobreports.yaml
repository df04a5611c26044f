# Only muster writes these, and `muster jobs` reads them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobreports.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: JobReport
    listKind: JobReportList
    plural: jobreports
    singular: jobreport
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Jobs, type: integer, jsonPath: .count}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One install's jobs in this namespace, with their states, reasons and places in line.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            schedulerNames:
              description: The names that the install answers to.
              type: array
              items:
                type: string
            time:
              description: When the rows were made, in seconds since the epoch.
              type: integer
            digest:
              description: A hash of the rows.
              type: string
            count:
              description: How many jobs there are. If not all of their rows fit, the last in line are left out.
              type: integer
            rows:
              description: A JSON list, gzipped and in base64. Read it with `muster jobs -o json`.
              type: string
