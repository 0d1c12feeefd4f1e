image:
  # Required. No image is published: build deploy/Dockerfile, and push it to a registry of yours.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
imagePullSecrets: []

# guard: only preemption. score: also affinity preferences. offload: all of pod affinity.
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

# An admission policy that gives new pods this scheduler in place of the default one.
# It needs Kubernetes 1.36, or 1.32 with MutatingAdmissionPolicy turned on.
routing:
  enabled: false
  # Empty: every namespace. kube-system and the release's own are always left out.
  namespaceSelector: {}

# Gives its requests the API priority of the cluster's own scheduler, and not that of any workload.
flowSchema:
  enabled: false

# text or json.
logFormat: json

# For the sidecar. At 150,000 pods it peaked at 429 MB, or 751 MB with full-size pods and unique labels.
resources:
  requests: {cpu: 200m, memory: 512Mi}
  limits: {memory: 1Gi}

scheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty: the cluster's version when helm last ran.
    tag: ""
  # At 150,000 pods it peaked at 1,675 MB, so this is for about 50,000.
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  # More of the KubeSchedulerConfiguration, such as clientConnection: {qps: 200, burst: 400}.
  config: {}
  # More flags, such as --pod-max-in-unschedulable-pods-duration=1m.
  extraArgs: []

replicas: 2
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podAnnotations: {}
# Empty: user and group 65532. Any value takes their place, so {runAsNonRoot: true} lets OpenShift assign them.
podSecurityContext: {}
