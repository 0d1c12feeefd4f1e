apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  cost: {name: Work_Lost, args: {restart-seconds: "30", resources: cpu}}
  protect: [{namespaces: "*", podSelector: {matchExpressions: [{key: app, operator: NotIn, values: big small-1 small-2}]}}]
scoring:
  - {name: affinity}
  - {name: least-allocated, weight: 2}
  - {name: bin-pack, weight: 3, args: {resources: [memory]}}
  - {name: gpu-fragmentation, args: {gpu: nvidia.com/gpu}}
