{{/* What `reprieve scheduler-config` prints, with a Lease of its own. A test keeps the two alike. */}}
{{- define "reprieve.schedulerConfig" -}}
{{- if eq .Values.schedulerName "default-scheduler" }}
{{- fail "schedulerName cannot be default-scheduler: two schedulers would race for each pod" }}
{{- end -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "reprieve.name" . }}
profiles:
  - schedulerName: {{ .Values.schedulerName | quote }}
    pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: {{ int .Values.candidatePercentage }}}
    {{- if eq .Values.profile "score" }}
    plugins:
      preScore: {disabled: [{name: InterPodAffinity}]}
      score: {disabled: [{name: InterPodAffinity}]}
    {{- else if eq .Values.profile "offload" }}
    plugins:
      multiPoint: {disabled: [{name: InterPodAffinity}]}
    {{- end }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    preemptVerb: preempt{{ if not (int .Values.candidatePercentage) }}?nodes=all{{ end }}
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 5s
    {{- if ne .Values.profile "guard" }}
    prioritizeVerb: prioritize
    weight: 2
    {{- end }}
    {{- if eq .Values.profile "offload" }}
    filterVerb: offload/filter
    {{- end }}
{{- with .Values.scheduler.config }}
{{- range list "apiVersion" "kind" "leaderElection" "profiles" "extenders" }}
{{- if hasKey $.Values.scheduler.config . }}
{{- fail (printf "scheduler.config cannot have %s, which the chart writes" .) }}
{{- end }}
{{- end }}
{{ toYaml . }}
{{- end }}
{{- end }}
