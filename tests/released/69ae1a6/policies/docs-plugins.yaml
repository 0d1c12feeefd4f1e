apiVersion: kube-reprieve/v1
kind: Policy
scoring:
  - {name: affinity, weight: 2}
  - {name: bin-pack, args: {resources: [cpu, memory]}}
preemption:
  cost: {name: work-lost, args: {restartSeconds: 300}}
