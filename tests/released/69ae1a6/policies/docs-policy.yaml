apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
  trustedNamespaces: [payments]
  protect:
    - name: games
      namespaces: [games]
      podSelector: {matchLabels: {agones.dev/role: gameserver}}
    - name: warm-up
      namespaces: [train-*]
      minRuntime: 10m
