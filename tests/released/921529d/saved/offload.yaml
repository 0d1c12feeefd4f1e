apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      disabled:
      - name: InterPodAffinity
  pluginConfig:
  - name: DefaultPreemption
    args:
      minCandidateNodesPercentage: 0
extenders:
- urlPrefix: http://127.0.0.1:8888
  preemptVerb: preempt?nodes=all
  nodeCacheCapable: true
  ignorable: false
  httpTimeout: 5s
  prioritizeVerb: prioritize
  weight: 2
  filterVerb: offload/filter
