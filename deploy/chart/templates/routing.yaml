{{- $name := include "reprieve.name" . }}
{{- $installed := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name }}
{{- $routedTo := dig "metadata" "annotations" "kube-reprieve/scheduler-name" .Values.schedulerName $installed }}
{{- if ne $routedTo .Values.schedulerName }}
{{- fail (printf "pending pods would wait for %s for ever: to change schedulerName, uninstall first" $routedTo) }}
{{- end }}
{{- if .Values.routing.enabled }}
# Only pods that are ready are its endpoints.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  selector: {{- include "reprieve.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 10250, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
  annotations:
    kube-reprieve/scheduler-name: {{ quote .Values.schedulerName }}
webhooks:
  - name: route.kube-reprieve.invalid
    admissionReviewVersions: [v1]
    sideEffects: None
    # While no sidecar answers, pods go to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 3
    # Each sidecar adds its own certificate to the caBundle.
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: {{ $name }}, port: 10250, path: /route}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    {{- $selector := .Values.routing.namespaceSelector | default dict }}
    {{- $never := list "kube-system" .Release.Namespace | uniq }}
    {{- $notIn := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $never }}
    namespaceSelector:
      {{- with $selector.matchLabels }}
      matchLabels: {{ toJson . }}
      {{- end }}
      matchExpressions: {{ append ($selector.matchExpressions | default list) $notIn | toJson }}
    matchConditions:
      # By now a pod that named no scheduler has the default's name.
      - name: for-the-default-scheduler
        expression: object.spec.schedulerName == "default-scheduler"
      - name: not-yet-placed
        expression: "!has(object.spec.nodeName)"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-webhook
  labels: {{- include "reprieve.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-webhook
  labels: {{- include "reprieve.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-webhook}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
