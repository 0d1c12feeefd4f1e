{{- $name := include "reprieve.name" . }}
{{- if eq (include "reprieve.priorityClass" .) $name }}
# The default scheduler places the chart's pods, and would evict protected pods for them.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
value: 1000000000 # the highest that is not the system's
preemptionPolicy: Never
description: For kube-reprieve's own pods, which go first and preempt nobody.
---
# A tenant's pod with that class would outrank every other tenant's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-priority-class
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        !has(object.spec.priorityClassName) || object.spec.priorityClassName != {{ quote $name }}
        || request.namespace == {{ quote .Release.Namespace }}
      message: the PriorityClass {{ $name }} is only for kube-reprieve's own pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-priority-class
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-priority-class
  validationActions: [Deny]
{{- end }}
