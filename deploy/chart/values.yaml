image:
  # Required. No image is published: build deploy/Dockerfile, and push it to a registry of yours.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
imagePullSecrets: []

# guard: only preemption. score: also affinity preferences. offload: the extender picks each pod's node.
profile: guard

# What pods give as spec.schedulerName. Protection holds only against preemptors that name this scheduler.
schedulerName: kube-reprieve

# The share of nodes that the scheduler offers for preemption. With 0 it offers 100 nodes, and the sidecar
# searches the rest. With any other value, only offered nodes are searched.
candidatePercentage: 0

# The text of the policy file: --set-file policy=policy.yaml. A change restarts nothing.
policy: |
  # The chart's default.
  apiVersion: kube-reprieve/v1
  kind: Policy
  preemption:
    mode: shadow

# The text of each plugin file that the policy names: --set-file 'plugins.mine\.py=mine.py'.
plugins: {}

# The resources that the policy's ownerState rules name, as PLURAL.GROUP: [gameservers.agones.dev, jobs.batch].
# The sidecar may read them in every namespace.
ownerResources: []

# A webhook that gives new pods this scheduler in place of the default one.
routing:
  enabled: true
  # Empty: every namespace. kube-system and the release's own are always left out.
  namespaceSelector: {}

# Gives its requests the API priority of the cluster's own scheduler, and not that of any workload.
flowSchema:
  enabled: true

# text or json.
logFormat: json

# For the sidecar. It is enough for 150,000 pods: see docs/benchmarks.md.
resources:
  requests: {cpu: 200m, memory: 512Mi}
  limits: {memory: 1Gi}

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty: the cluster's version when helm last ran.
    tag: ""
  # It has no limit. On a large cluster it uses more: see docs/benchmarks.md.
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  # The profile's plugins.score, such as {enabled: [{name: ImageLocality, weight: 3}], disabled: [...]}.
  score: {}
  # The arguments of NodeResourcesFit, NodeResourcesBalancedAllocation, PodTopologySpread or InterPodAffinity.
  pluginConfig: []
  # More of the KubeSchedulerConfiguration, such as clientConnection: {qps: 200, burst: 400}.
  config: {}
  # More flags, such as --v=2. They override the chart's own.
  extraArgs: []

replicas: 2
# Empty: a class of the chart's own, which is high and preempts nobody.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podAnnotations: {}
# Empty: user and group 65532. Any value takes their place, so {runAsNonRoot: true} lets OpenShift assign them.
podSecurityContext: {}
