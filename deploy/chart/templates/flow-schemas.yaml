{{- if dig "enabled" true (.Values.flowSchema | default dict) }}
{{- $name := include "reprieve.name" . }}
# The priority levels and precedences of the cluster's own FlowSchemas for kube-scheduler.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-leader-election
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 100
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ quote .Release.Namespace }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
