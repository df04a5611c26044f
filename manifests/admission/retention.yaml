# muster creates holders with its own account, so the author of a policy must be able to create them too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-image-retention-author
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [muster.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [imageretentions]
  matchConditions:
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: holders
      expression: "has(object.spec.copies) ? 'deployments' : 'daemonsets'"
  validations:
    - expression: >-
        authorizer.group('apps').resource(variables.holders).namespace(request.namespace).check('create').allowed()
      messageExpression: >-
        'this ImageRetention makes ' + variables.holders + ', which you may not create in this namespace'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-image-retention-author
spec:
  policyName: muster-image-retention-author
  validationActions: [Deny]
