apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow
  protect:
    - name: games
      namespaces: [games]
