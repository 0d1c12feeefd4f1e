apiVersion: kube-reprieve/v1
kind: Policy
scoring:
  - {name: keep_cores.py, weight: 3, args: {coresPerGpu: 5}}
  - {name: affinity}
