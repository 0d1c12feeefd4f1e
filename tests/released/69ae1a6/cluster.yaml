# A snapshot, as at 2025-06-01T12:00:00Z. No choice in it rests on a tie.
kind: List
items:
- {kind: Namespace, metadata: {name: shop}}
- {kind: Namespace, metadata: {name: games}}
- {kind: Namespace, metadata: {name: trusted}}
- {kind: Namespace, metadata: {name: kube-system}}
- {kind: Namespace, metadata: {name: gold, labels: {tier: gold}}}
- {kind: PodDisruptionBudget, metadata: {name: db, namespace: trusted}, spec: {selector: {matchLabels: {app: db}}}, status: {disruptionsAllowed: 0}}
- {kind: PodDisruptionBudget, metadata: {name: budgeted, namespace: shop}, spec: {selector: {matchLabels: {app: budgeted}}}, status: {disruptionsAllowed: 0}}
# One old pod makes room here, and so do two young ones.
- {kind: Node, metadata: {name: mixed, labels: {host: mixed}, annotations: {price: '7'}}, status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: big, namespace: shop, uid: big, labels: {app: big}}, spec: {nodeName: mixed, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-05-31T11:00:00Z'}}
- {kind: Pod, metadata: {name: small-1, namespace: trusted, uid: small-1, labels: {app: small-1}, annotations: {checkpoint-seconds: '60', controller.kubernetes.io/pod-deletion-cost: '1', example.com/team: a}}, spec: {nodeName: mixed, priority: 0, containers: [{name: main, resources: {requests: {cpu: '1'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:58:20Z'}}
- {kind: Pod, metadata: {name: small-2, namespace: trusted, uid: small-2, labels: {app: small-2}, annotations: {checkpoint-seconds: '60', controller.kubernetes.io/pod-deletion-cost: '2', example.com/team: a}}, spec: {nodeName: mixed, priority: 0, containers: [{name: main, resources: {requests: {cpu: '1'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:56:40Z'}}
# A full node for each kind of protection, and one for a PDB that is not hard.
- {kind: Node, metadata: {name: of-match, labels: {host: of-match}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: match, namespace: games, uid: match, labels: {app: match}}, spec: {nodeName: of-match, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:20Z'}}
- {kind: Node, metadata: {name: of-ledger, labels: {host: of-ledger}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: ledger, namespace: gold, uid: ledger, labels: {app: ledger}}, spec: {nodeName: of-ledger, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:19Z'}}
- {kind: Node, metadata: {name: of-annotated, labels: {host: of-annotated}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: annotated, namespace: shop, uid: annotated, labels: {app: annotated}, annotations: {example.com/keep: 'yes'}}, spec: {nodeName: of-annotated, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:18Z'}}
- {kind: Node, metadata: {name: of-opted-in, labels: {host: of-opted-in}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: opted-in, namespace: shop, uid: opted-in, labels: {app: opted-in}, annotations: {example.com/opt-in: 'true'}}, spec: {nodeName: of-opted-in, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:17Z'}}
- {kind: Node, metadata: {name: of-classy, labels: {host: of-classy}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: classy, namespace: shop, uid: classy, labels: {app: classy}}, spec: {nodeName: of-classy, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}], priorityClassName: precious}, status: {phase: Running, startTime: '2025-06-01T11:43:16Z'}}
- {kind: Node, metadata: {name: of-owned, labels: {host: of-owned}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: owned, namespace: shop, uid: owned, labels: {app: owned}, ownerReferences: [{kind: StatefulSet, name: owner, uid: owner, controller: true}]}, spec: {nodeName: of-owned, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:15Z'}}
- {kind: Node, metadata: {name: of-young, labels: {host: of-young}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: young, namespace: shop, uid: young, labels: {app: young}}, spec: {nodeName: of-young, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:59:30Z'}}
- {kind: Node, metadata: {name: of-dns, labels: {host: of-dns}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: dns, namespace: kube-system, uid: dns, labels: {app: dns}}, spec: {nodeName: of-dns, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:13Z'}}
- {kind: Node, metadata: {name: of-pinned, labels: {host: of-pinned}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: pinned, namespace: trusted, uid: pinned, labels: {app: pinned}, annotations: {kube-reprieve/protect: 'true'}}, spec: {nodeName: of-pinned, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:12Z'}}
- {kind: Node, metadata: {name: of-db, labels: {host: of-db}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: db, namespace: trusted, uid: db, labels: {app: db}}, spec: {nodeName: of-db, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:11Z'}}
- {kind: Node, metadata: {name: of-static, labels: {host: of-static}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: static, namespace: shop, uid: static, labels: {app: static}, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: of-static, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:10Z'}}
- {kind: Node, metadata: {name: of-budgeted, labels: {host: of-budgeted}}, status: {allocatable: {cpu: '2', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: budgeted, namespace: shop, uid: budgeted, labels: {app: budgeted}}, spec: {nodeName: of-budgeted, priority: 0, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}, status: {phase: Running, startTime: '2025-06-01T11:43:09Z'}}
# Room for a small pod, and nobody to preempt.
- {kind: Node, metadata: {name: cheap, labels: {host: cheap}, annotations: {price: '1'}}, status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110'}}}
- {kind: Pod, metadata: {name: cache, namespace: shop, uid: cache, labels: {app: cache}}, spec: {nodeName: cheap, priority: 2000, containers: [{name: main, resources: {requests: {cpu: '2.5', memory: 1Gi}}}]}, status: {phase: Running, startTime: '2025-06-01T10:36:40Z'}}
- {kind: Node, metadata: {name: dear, labels: {host: dear}, annotations: {price: '9'}}, status: {allocatable: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '1'}}}
- {kind: Pod, metadata: {name: web, namespace: shop, uid: web, labels: {app: web}}, spec: {nodeName: dear, priority: 2000, containers: [{name: main, resources: {requests: {cpu: '7', memory: 12Gi}}}]}, status: {phase: Running, startTime: '2025-06-01T10:36:40Z'}}
- {kind: Node, metadata: {name: gpus, labels: {host: gpus}, annotations: {price: '4'}}, status: {allocatable: {cpu: '16', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}}
- {kind: Pod, metadata: {name: trainer, namespace: shop, uid: trainer, labels: {app: trainer}}, spec: {nodeName: gpus, priority: 2000, containers: [{name: main, resources: {requests: {cpu: '14.25', memory: 4Gi, nvidia.com/gpu: '1'}}}]}, status: {phase: Running, startTime: '2025-06-01T10:36:40Z'}}
# Pending.
- {kind: Pod, metadata: {name: urgent, namespace: shop, uid: urgent, labels: {app: urgent}}, spec: {priority: 1000, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}}
- {kind: Pod, metadata: {name: polite, namespace: shop, uid: polite, labels: {app: polite}}, spec: {priority: 1000, containers: [{name: main, resources: {requests: {cpu: '2'}}}], preemptionPolicy: Never}}
- {kind: Pod, metadata: {name: critical, namespace: kube-system, uid: critical, labels: {app: critical}}, spec: {priority: 2000000000, containers: [{name: main, resources: {requests: {cpu: '2'}}}]}}
- {kind: Pod, metadata: {name: light, namespace: shop, uid: light, labels: {app: light}, annotations: {note: hello}}, spec: {priority: 5, containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}], affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 30, podAffinityTerm: {labelSelector: {matchLabels: {app: cache}}, topologyKey: host}}]}}}}
- {kind: Pod, metadata: {name: picky, namespace: shop, uid: picky, labels: {app: picky}}, spec: {priority: 0, containers: [{name: main, resources: {requests: {cpu: 500m}}}], affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchExpressions: [{key: app, operator: In, values: [web, cache]}]}, topologyKey: host}]}, podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: web}}, topologyKey: host}]}}}}
- {kind: Pod, metadata: {name: notebook, namespace: shop, uid: notebook, labels: {app: notebook}}, spec: {priority: 0, containers: [{name: main, resources: {requests: {cpu: '1', nvidia.com/gpu: '1'}}}]}}
