{{- /* These exist only during `helm uninstall`, so the right to create pods is nobody's before that. */}}
{{- $name := include "reprieve.name" . }}
{{- $hook := printf "%s-hand-back" ($name | trunc 53 | trimSuffix "-") }}
{{- define "reprieve.hook" -}}
helm.sh/hook: pre-delete
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
  annotations: {{- include "reprieve.hook" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $hook }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
  annotations: {{- include "reprieve.hook" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, patch, delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $hook }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
  annotations: {{- include "reprieve.hook" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $hook }}}
subjects:
  - {kind: ServiceAccount, name: {{ $hook }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
  annotations: {{- include "reprieve.hook" . | nindent 4 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: {{ $hook }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "reprieve.podSettings" . | nindent 6 }}
      containers:
        # It requests nothing, so that it fits in a full cluster.
        - name: hand-back
          image: {{ include "reprieve.image" . | quote }}
          args: [hand-back, {{ printf "--scheduler-name=%s" .Values.schedulerName | quote }}, --webhook={{ $name }}]
          securityContext: {{- include "reprieve.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
