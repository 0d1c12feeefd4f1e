apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  pluginConfig:
  - name: DefaultPreemption
    args:
      minCandidateNodesPercentage: 100
  plugins:
    multiPoint:
      disabled:
      - name: InterPodAffinity
extenders:
- urlPrefix: http://127.0.0.1:8888
  preemptVerb: preempt
  nodeCacheCapable: true
  ignorable: false
  httpTimeout: 5s
  prioritizeVerb: prioritize
  weight: 2
  filterVerb: offload/filter
