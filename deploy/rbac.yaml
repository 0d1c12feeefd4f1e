# All that the extender needs from the API server.
# kube-scheduler's own roles cover all but the PodGroups, so a sidecar that shares its credentials can do with those.
# Under the guard and score profiles, leave out the rules that are for offload only, as the chart does.
# A policy with ownerState rules needs more than either: see docs/install.md#owners.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-reprieve
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, get] # get: victims are read again before each reply
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch] # without this rule and the next, volumes are not modelled
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch] # leave this rule out before 1.32, whose scheduler does not count them
  - apiGroups: [""]
    resources: [services, replicationcontrollers]
    verbs: [list, watch] # offload only, as is the next: default topology spreading goes by their selectors
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch] # with the next, for a gang's minimum. A kind is watched only once a pod names it
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch] # to prompt a retry, and to set and clear nominations
  - apiGroups: [""]
    resources: [events]
    verbs: [create] # to tell a preemptor why it waits
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create] # with the next, to check who reads /decisions. Neither is used with --allow-anonymous or TLS
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
