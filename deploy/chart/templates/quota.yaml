{{- if and (hasPrefix "system-" (include "reprieve.priorityClass" .)) (ne .Release.Namespace "kube-system") }}
# GKE admits a system priority class only where a quota names it. The number is not meant as a limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "reprieve.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  hard: {pods: 1k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
