# The chart's default.
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
