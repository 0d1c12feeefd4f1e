apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  ignoreBudgets: [games/agones-gameserver-safe-to-evict-false]
  protect:
    - name: in-match
      namespaces: [games]
      ownerState: {apiVersion: agones.dev/v1, kind: GameServer, field: status.state, values: [Allocated, Reserved]}
