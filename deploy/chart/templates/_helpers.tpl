{{/* The name of the Deployment, the ServiceAccount and the Lease, and the prefix of every other name. */}}
{{- define "reprieve.name" -}}
{{- if contains "reprieve" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-reprieve
{{- end -}}
{{- end }}

{{- define "reprieve.selector" -}}
app.kubernetes.io/name: kube-reprieve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reprieve.labels" -}}
{{ include "reprieve.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "reprieve.image" -}}
{{- $missing := "image.repository is required: build deploy/Dockerfile and push it, as docs/install.md says" -}}
{{ required $missing .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* A provider's version, such as v1.30.3-gke.100, is not a tag of the stock image. */}}
{{- define "reprieve.schedulerImage" -}}
{{- $stock := regexFind "^v[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version -}}
{{ .Values.scheduler.image.repository }}:{{ .Values.scheduler.image.tag | default $stock }}
{{- end }}

{{/* Saved values hold system-cluster-critical, which was the default, and which preempts. */}}
{{- define "reprieve.priorityClass" -}}
{{- $given := .Values.priorityClassName | default "" -}}
{{ ternary (include "reprieve.name" .) $given (has $given (list "" "system-cluster-critical")) }}
{{- end }}

{{- define "reprieve.podSettings" -}}
priorityClassName: {{ include "reprieve.priorityClass" . | quote }}
{{- with pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{ toYaml . }}
{{- end }}
{{- /* Not in values.yaml, whose new defaults an upgrade with --reuse-values never sees. */}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $given := .Values.podSecurityContext | default (dict "runAsUser" 65532 "runAsGroup" 65532) }}
securityContext: {{- mergeOverwrite $restricted $given | toYaml | nindent 2 }}
{{- end }}

{{- define "reprieve.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* As in values.yaml, which a template cannot read. */}}
{{- define "reprieve.defaultPolicy" -}}
# The chart's default.
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
{{- end }}
