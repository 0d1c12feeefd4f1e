apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
  cost: {name: work-lost, args: {restartSeconds: 30}}
  overridePriority: 1000000
  protectedNamespaces: [kube-*]
  trustedNamespaces: ["no", "trust?d"]
  gangKeys: [example.com/team]
  ignoreBudgets: [games/agones-*, stale]
  reserveAfter: 90s
  protect:
    - name: games
      namespaces: [games]
      podSelector:
        matchLabels: {app: match}
        matchExpressions:
          - {key: version, operator: NotIn, values: ["007", "1.10", "true"]}
          - {key: idle, operator: DoesNotExist}
    - name: gold
      namespaceSelector: {matchLabels: {tier: gold}}
      overridePriority: 1000
    - {name: annotated, namespaces: [shop], annotations: {example.com/keep: "yes"}}
    - {name: opted-in, namespaces: [shop], optInAnnotation: example.com/opt-in}
    - {name: classy, namespaces: [shop], priorityClassNames: [precious]}
    - {name: owned, namespaces: [shop], ownerKinds: [StatefulSet]}
    - namespaces: [shop]
      podSelector: {matchExpressions: [{key: app, operator: In, values: [young, big]}]}
      minRuntime: 1h30m
    - name: allocated
      namespaces: [games]
      ownerState: {apiVersion: agones.dev/v1, kind: GameServer, field: status.state, values: [Allocated, ""]}
scoring:
  - {name: affinity, weight: 1}
  - {name: bin-pack, weight: 2}
