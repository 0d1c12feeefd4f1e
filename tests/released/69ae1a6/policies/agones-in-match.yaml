# yaml-language-server: $schema=../policy.schema.json
# Agones: protect only the game servers that are in a match, and let idle ones be preempted.
#
# Agones keeps Allocated and Ready on the GameServer, and not on its pod. So label the pod, which has the
# GameServer's name, from whatever allocates servers, before players are sent to it:
#
#   kubectl label pod -n games "$GAMESERVER" example.com/in-match=true
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow # change to enforce once `reprieve explain --shadow` shows what you expect
  # Only a preemptor in a protected or trusted namespace can override. This list replaces the default one.
  protectedNamespaces: [kube-*, openshift-*, agones-system]
  protect:
    - name: in-match
      namespaces: [games]
      podSelector:
        matchLabels:
          agones.dev/role: gameserver
          example.com/in-match: "true"
      # The priority of Agones' controller. Without this, a full fleet could lock the controller out.
      overridePriority: 1000000
