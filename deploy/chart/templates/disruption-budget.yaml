{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "reprieve.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "reprieve.selector" . | nindent 6 }}
{{- end }}
