apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  cost: {name: "witness.py:of_victims"}
  trustedNamespaces: [trusted]
  gangKeys: [example.com/team]
scoring:
  - {name: "witness.py:of_candidates", args: {COUNT: "3", share: 0.25, flag: true, words: "a, b"}}
