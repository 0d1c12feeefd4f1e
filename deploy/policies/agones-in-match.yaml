# yaml-language-server: $schema=../policy.schema.json
# Agones: protect the game servers that are Allocated or Reserved, and let idle ones be preempted.
#
# Agones can allocate a server until its pod is gone, so a match could start on a victim. Have the game server
# call the SDK's Shutdown() as soon as it gets SIGTERM. If it cannot, use agones.yaml.
#
# The extender must be allowed to watch GameServers: see docs/install.md#owners. With the chart:
#
#   --set 'ownerResources={gameservers.agones.dev}'
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow # change to enforce once `reprieve explain --shadow` shows what you expect
  # Naming agones-system lets its pods override. This list replaces the default one.
  protectedNamespaces: [kube-*, openshift-*, agones-system]
  # This PDB allows no disruptions, even of idle servers, so pods of higher priority would go before them.
  # Ignore it only in the namespaces that the rule covers.
  ignoreBudgets: [games/agones-gameserver-safe-to-evict-false]
  protect:
    - name: in-match
      namespaces: [games]
      ownerState:
        apiVersion: agones.dev/v1
        kind: GameServer
        field: status.state
        values: [Allocated, Reserved]
      # The priority of Agones' controller. Without this, a full fleet could lock the controller out.
      overridePriority: 1000000
