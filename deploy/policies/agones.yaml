# yaml-language-server: $schema=../policy.schema.json
# Agones: no game server in the namespace `games` is preempted, except for Agones itself.
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow # change to enforce once `reprieve explain --shadow` shows what you expect
  # Naming agones-system lets its pods override. This list replaces the default one.
  protectedNamespaces: [kube-*, openshift-*, agones-system]
  protect:
    - name: game-servers
      namespaces: [games]
      podSelector:
        matchLabels: {agones.dev/role: gameserver}
      # The priority of Agones' controller. Without this, a full fleet could lock the controller out.
      overridePriority: 1000000
