{{- $name := include "reprieve.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
---
# What the sidecar uses under this profile. deploy/rbac.yaml gives the reasons.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-sidecar
  labels: {{- include "reprieve.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers], verbs: [list, watch]}
  {{- if semverCompare ">=1.32.0-0" .Capabilities.KubeVersion.Version }}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
  {{- end }}
  {{- if eq .Values.profile "offload" }}
  - {apiGroups: [""], resources: [services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  {{- end }}
  - {apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [workloads], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- range .Values.ownerResources }}
  {{- $parts := splitList "." . }}
  - {apiGroups: [{{ rest $parts | join "." | quote }}], resources: [{{ first $parts | quote }}], verbs: [get, list, watch]}
  {{- end }}
{{- /* What a scheduler reads changes with its version, and the cluster keeps its own two roles in step. */}}
{{- range $suffix, $role := dict "sidecar" (print $name "-sidecar") "scheduler" "system:kube-scheduler" "volumes" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ $suffix }}
  labels: {{- include "reprieve.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
