# yaml-language-server: $schema=../policy.schema.json
# For a cluster with Karpenter or Cluster Autoscaler: give it the time to add a node before anything is evicted,
# and honour the annotations with which pods opt out of its scale-down.
#
# Those annotations were not written to mean "never preempt", and any tenant can set them. So they count only
# in the namespaces that you label:
#
#   kubectl label namespace payments example.com/honour-do-not-disrupt=true
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow # change to enforce once `reprieve explain --shadow` shows what you expect
  delay: 3m # a little more than a new node takes to be ready
  delayBelowPriority: 100000 # pods from this priority up evict at once
  protect:
    - name: karpenter-do-not-disrupt
      namespaceSelector: &opted-in
        matchLabels: {example.com/honour-do-not-disrupt: "true"}
      optInAnnotation: karpenter.sh/do-not-disrupt # "true", or a duration such as 30m
    - name: autoscaler-not-safe-to-evict
      namespaceSelector: *opted-in
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
