# Every key of values.yaml, with another value.
image: {repository: registry.example/mine, tag: "1.2"}
imagePullSecrets: [{name: pull}]
profile: offload
schedulerName: second
candidatePercentage: 10
policy: "apiVersion: kube-reprieve/v1\nkind: Policy\n"
plugins: {mine.py: "# mine\n"}
routing:
  enabled: true
  namespaceSelector: {matchLabels: {team: a}, matchExpressions: [{key: tier, operator: Exists}]}
logFormat: text
resources:
  requests: {cpu: 300m, memory: 600Mi}
  limits: {memory: 2Gi}
scheduler:
  image: {repository: registry.example/scheduler, tag: v1.33.1}
  resources:
    requests: {cpu: 400m, memory: 700Mi}
    limits: {memory: 3Gi}
  config: {clientConnection: {qps: 200}}
  extraArgs: [--v=4]
replicas: 3
priorityClassName: important
nodeSelector: {kubernetes.io/os: other, pool: system}
tolerations: [{key: dedicated, operator: Exists}]
podAnnotations: {example.com/owner: platform}
ownerResources: [gameservers.agones.dev]
flowSchema: {enabled: true}
podSecurityContext: {runAsUser: 1000660000}
