# The example by file, by module and by entry point.
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  cost: {name: since-checkpoint}
  trustedNamespaces: [trusted]
  protect: [{namespaces: "*", podSelector: {matchExpressions: [{key: app, operator: NotIn, values: big small-1 small-2}]}}]
scoring:
  - {name: cheapest_node.py}
  - {name: "cheapest_node:cheapest_node", args: {key: price}}
  - {name: cheapest-node, args: {unpriced: 5}}
