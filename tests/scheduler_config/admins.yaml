# The platform team's scheduler.
---
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 8

leaderElection:
  leaderElect: no # one replica
  resourceName: "platform"

profiles:
  # Spreads.
  - schedulerName: default-scheduler
    pluginConfig:
      - name: DefaultPreemption
        args:
          minCandidateNodesAbsolute: 50 # was 100

  # Packs: für die GPU-Knoten.
  - schedulerName: packer
    plugins:
      multiPoint:
        enabled:
          - {name: InterPodAffinity, weight: 5}
      score:
        disabled:
          - name: ImageLocality # images are pulled ahead
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy: {type: MostAllocated}

# Only for pods with a licence.
extenders:
  - urlPrefix: 'http://127.0.0.1:1/licences'
    filterVerb: filter
    managedResources:
      - name: example.com/licence

# Retries.
podMaxBackoffSeconds: 20
# The end.
