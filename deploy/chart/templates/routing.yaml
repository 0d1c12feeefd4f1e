{{- if .Values.routing.enabled }}
{{- $apiVersion := "" }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $apiVersion = printf "admissionregistration.k8s.io/%s" . }}
{{- end }}
{{- end }}
{{- if not $apiVersion }}
{{- fail "routing.enabled needs MutatingAdmissionPolicy, which this cluster does not serve. It is on from Kubernetes 1.36, and can be turned on from 1.32: see docs/install.md" }}
{{- end }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "reprieve.name" . }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    # This scheduler cannot place its own pods, or those that a node needs before it can run them.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
  matchConditions:
    # By now a pod that named no scheduler has the default's name.
    - name: for-the-default-scheduler
      expression: object.spec.schedulerName == "default-scheduler"
    - name: not-yet-placed
      expression: "!has(object.spec.nodeName)"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "replace", path: "/spec/schedulerName", value: {{ quote .Values.schedulerName }}}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "reprieve.name" . }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  policyName: {{ include "reprieve.name" . }}
  {{- with .Values.routing.namespaceSelector }}
  matchResources:
    namespaceSelector: {{- toYaml . | nindent 6 }}
  {{- end }}
{{- end }}
