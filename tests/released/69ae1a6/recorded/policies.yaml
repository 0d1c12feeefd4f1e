agones-in-match.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*, agones-system]
    trustedNamespaces: []
    gangKeys: []
    protect:
    - name: in-match
      namespaces: [games]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions:
        - key: agones.dev/role
          operator: In
          values: [gameserver]
        - key: example.com/in-match
          operator: In
          values: ['true']
      annotations: {}
      overridePriority: 1000000
  scoring:
  - name: affinity
    args: {}
    weight: 1
agones.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*, agones-system]
    trustedNamespaces: []
    gangKeys: []
    protect:
    - name: game-servers
      namespaces: [games]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions:
        - key: agones.dev/role
          operator: In
          values: [gameserver]
      annotations: {}
      overridePriority: 1000000
  scoring:
  - name: affinity
    args: {}
    weight: 1
autoscalers.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: []
    gangKeys: []
    protect:
    - name: karpenter-do-not-disrupt
      namespaces: ['*']
      namespaceSelector:
        matchExpressions:
        - key: example.com/honour-do-not-disrupt
          operator: In
          values: ['true']
      podSelector:
        matchExpressions: []
      annotations: {}
      optInAnnotation: karpenter.sh/do-not-disrupt
    - name: autoscaler-not-safe-to-evict
      namespaces: ['*']
      namespaceSelector:
        matchExpressions:
        - key: example.com/honour-do-not-disrupt
          operator: In
          values: ['true']
      podSelector:
        matchExpressions: []
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}
  scoring:
  - name: affinity
    args: {}
    weight: 1
chart-default.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: []
    gangKeys: []
    protect: []
  scoring:
  - name: affinity
    args: {}
    weight: 1
docs-plugins.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: enforce
    cost:
      name: work-lost
      args: {restartSeconds: '300'}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: []
    gangKeys: []
    protect: []
  scoring:
  - name: affinity
    args: {}
    weight: 2
  - name: bin-pack
    args:
      resources: [cpu, memory]
    weight: 1
docs-policy.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: [payments]
    gangKeys: []
    protect:
    - name: games
      namespaces: [games]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions:
        - key: agones.dev/role
          operator: In
          values: [gameserver]
      annotations: {}
    - name: warm-up
      namespaces: [train-*]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      minRuntime: 600s
  scoring:
  - name: affinity
    args: {}
    weight: 1
empty.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: enforce
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: []
    gangKeys: []
    protect: []
  scoring:
  - name: affinity
    args: {}
    weight: 1
every-key.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: enforce
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*]
    trustedNamespaces: ['no', 'trust?d']
    gangKeys: [example.com/team]
    protect:
    - name: games
      namespaces: [games]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions:
        - key: app
          operator: In
          values: [match]
        - key: version
          operator: NotIn
          values: ['007', '1.10', 'true']
        - key: idle
          operator: DoesNotExist
          values: []
      annotations: {}
    - name: gold
      namespaces: ['*']
      namespaceSelector:
        matchExpressions:
        - key: tier
          operator: In
          values: [gold]
      podSelector:
        matchExpressions: []
      annotations: {}
      overridePriority: 1000
    - name: annotated
      namespaces: [shop]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {example.com/keep: 'yes'}
    - name: opted-in
      namespaces: [shop]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      optInAnnotation: example.com/opt-in
    - name: classy
      namespaces: [shop]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      priorityClassNames: [precious]
    - name: owned
      namespaces: [shop]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      ownerKinds: [StatefulSet]
    - name: rule-7
      namespaces: [shop]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions:
        - key: app
          operator: In
          values: [big, young]
      annotations: {}
      minRuntime: 5400s
  scoring:
  - name: affinity
    args: {}
    weight: 1
  - name: bin-pack
    args: {}
    weight: 2
gpu-training.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: work-lost
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: [train-*]
    gangKeys: [training.kubeflow.org/job-name, jobset.sigs.k8s.io/jobset-name]
    protect:
    - name: first-checkpoint
      namespaces: [train-*]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      ownerKinds: [Job, PyTorchJob, MPIJob]
      minRuntime: 1800s
    - name: gpu-operator
      namespaces: [gpu-operator]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
      ownerKinds: [DaemonSet]
  scoring:
  - name: affinity
    args: {}
    weight: 1
readme.yaml:
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow
    cost:
      name: default
      args: {}
    overridePriority: 2000000000
    protectedNamespaces: [kube-*, openshift-*]
    trustedNamespaces: []
    gangKeys: []
    protect:
    - name: games
      namespaces: [games]
      namespaceSelector:
        matchExpressions: []
      podSelector:
        matchExpressions: []
      annotations: {}
  scoring:
  - name: affinity
    args: {}
    weight: 1
