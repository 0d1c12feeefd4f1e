--version: {exit: 0}
--help: {exit: 0}
no-such-command: {exit: 2}
check-policy policies/every-key.yaml: {exit: 0}
check-policy plugins/tutorial.yaml: {exit: 0}
check-policy cluster.yaml: {exit: 1}
check-policy absent.yaml: {exit: 1}
check-policy: {exit: 2}
explain --snapshot cluster.yaml -o json shop/urgent --policy policies/every-key.yaml:
  exit: 0
  output:
    pod: shop/urgent
    priority: 1000
    policy: 89947bd67121
    notes: <texts>
    feasible: []
    preemption:
      time: <time>
      pod: shop/urgent
      uid: urgent
      priority: 1000
      mode: enforce
      policy: 89947bd67121
      offeredNodes: 13
      outcome: evict
      node: mixed
      shortOf: {cpu: 2000}
      victims:
      - {pod: shop/big, uid: big, priority: 0, leaving: false, rule: null}
      cost: default
      pdbViolations: 0
      heldBy: []
      protected: {games: 1, gold: 1, annotated: 1, opted-in: 1, classy: 1, owned: 1, rule-7: 1, protected-namespace: 1, protect-annotation: 1,
        static-pod: 1, disruption-budget: 1}
      stock:
        node: of-young
        victims:
        - {pod: shop/young, uid: young, priority: 0, leaving: false, rule: rule-7}
      exact: true
      doubt: null
      unknown: null
    spared:
    - {pod: games/match, node: of-match, rule: games}
    - {pod: gold/ledger, node: of-ledger, rule: gold}
    - {pod: shop/annotated, node: of-annotated, rule: annotated}
    - {pod: shop/opted-in, node: of-opted-in, rule: opted-in}
    - {pod: shop/classy, node: of-classy, rule: classy}
    - {pod: shop/owned, node: of-owned, rule: owned}
    - {pod: shop/young, node: of-young, rule: rule-7}
    - {pod: kube-system/dns, node: of-dns, rule: protected-namespace}
    - {pod: trusted/pinned, node: of-pinned, rule: protect-annotation}
    - {pod: trusted/db, node: of-db, rule: disruption-budget}
    - {pod: shop/static, node: of-static, rule: static-pod}
explain --snapshot cluster.yaml -o json light -n shop --policy plugins/built-in.yaml:
  exit: 0
  output:
    pod: shop/light
    priority: 5
    policy: e93909b2a61a
    notes: <texts>
    feasible:
    - node: cheap
      score: 10
      scores: {affinity: 10.0, least-allocated: 10.0, bin-pack: 0.0, gpu-fragmentation: 10.0}
    - node: dear
      score: 7
      scores: {affinity: 0.0, least-allocated: 0.0, bin-pack: 10.0, gpu-fragmentation: 0.0}
    - node: gpus
      score: 7
      scores: {affinity: 0.0, least-allocated: 5.89, bin-pack: 2.73, gpu-fragmentation: 10.0}
    preemption: null
    spared: []
explain --snapshot cluster.yaml -o json pod/notebook -n shop --policy plugins/built-in.yaml:
  exit: 0
  output:
    pod: shop/notebook
    priority: 0
    policy: e93909b2a61a
    notes: <texts>
    feasible:
    - node: dear
      score: 10
      scores: {affinity: 0.0, least-allocated: 0.0, bin-pack: 10.0, gpu-fragmentation: 10.0}
    - node: gpus
      score: 5
      scores: {affinity: 0.0, least-allocated: 10.0, bin-pack: 0.0, gpu-fragmentation: 0.0}
    preemption: null
    spared: []
explain --snapshot cluster.yaml -o json shop/urgent --policy plugins/built-in.yaml:
  exit: 0
  output:
    pod: shop/urgent
    priority: 1000
    policy: e93909b2a61a
    notes: <texts>
    feasible: []
    preemption:
      time: <time>
      pod: shop/urgent
      uid: urgent
      priority: 1000
      mode: enforce
      policy: e93909b2a61a
      offeredNodes: 13
      outcome: evict
      node: mixed
      shortOf: {cpu: 2000}
      victims:
      - {pod: trusted/small-1, uid: small-1, priority: 0, leaving: false, rule: null}
      - {pod: trusted/small-2, uid: small-2, priority: 0, leaving: false, rule: null}
      cost: work-lost
      pdbViolations: 0
      heldBy: []
      protected: {rule-1: 11, static-pod: 1}
      stock:
        node: of-young
        victims:
        - {pod: shop/young, uid: young, priority: 0, leaving: false, rule: rule-1}
      exact: true
      doubt: null
      unknown: null
    spared:
    - {pod: games/match, node: of-match, rule: rule-1}
    - {pod: gold/ledger, node: of-ledger, rule: rule-1}
    - {pod: shop/annotated, node: of-annotated, rule: rule-1}
    - {pod: shop/opted-in, node: of-opted-in, rule: rule-1}
    - {pod: shop/classy, node: of-classy, rule: rule-1}
    - {pod: shop/owned, node: of-owned, rule: rule-1}
    - {pod: shop/young, node: of-young, rule: rule-1}
    - {pod: kube-system/dns, node: of-dns, rule: rule-1}
    - {pod: trusted/pinned, node: of-pinned, rule: rule-1}
    - {pod: trusted/db, node: of-db, rule: rule-1}
    - {pod: shop/static, node: of-static, rule: static-pod}
    - {pod: shop/budgeted, node: of-budgeted, rule: rule-1}
explain --snapshot cluster.yaml -o json shop/light --policy plugins/example.yaml:
  exit: 0
  output:
    pod: shop/light
    priority: 5
    policy: e813ba87bf6b
    notes: <texts>
    feasible:
    - node: cheap
      score: 10
      scores: {cheapest_node.py: 10.0, 'cheapest_node:cheapest_node': 10.0, cheapest-node: 10.0}
    - node: gpus
      score: 6
      scores: {cheapest_node.py: 6.25, 'cheapest_node:cheapest_node': 6.25, cheapest-node: 6.25}
    - node: dear
      score: 0
      scores: {cheapest_node.py: 0.0, 'cheapest_node:cheapest_node': 0.0, cheapest-node: 0.0}
    preemption: null
    spared: []
explain --snapshot cluster.yaml -o json shop/urgent --policy plugins/example.yaml:
  exit: 0
  output:
    pod: shop/urgent
    priority: 1000
    policy: e813ba87bf6b
    notes: <texts>
    feasible: []
    preemption:
      time: <time>
      pod: shop/urgent
      uid: urgent
      priority: 1000
      mode: enforce
      policy: e813ba87bf6b
      offeredNodes: 13
      outcome: evict
      node: mixed
      shortOf: {cpu: 2000}
      victims:
      - {pod: trusted/small-1, uid: small-1, priority: 0, leaving: false, rule: null}
      - {pod: trusted/small-2, uid: small-2, priority: 0, leaving: false, rule: null}
      cost: since-checkpoint
      pdbViolations: 0
      heldBy: []
      protected: {rule-1: 11, static-pod: 1}
      stock:
        node: of-young
        victims:
        - {pod: shop/young, uid: young, priority: 0, leaving: false, rule: rule-1}
      exact: true
      doubt: null
      unknown: null
    spared:
    - {pod: games/match, node: of-match, rule: rule-1}
    - {pod: gold/ledger, node: of-ledger, rule: rule-1}
    - {pod: shop/annotated, node: of-annotated, rule: rule-1}
    - {pod: shop/opted-in, node: of-opted-in, rule: rule-1}
    - {pod: shop/classy, node: of-classy, rule: rule-1}
    - {pod: shop/owned, node: of-owned, rule: rule-1}
    - {pod: shop/young, node: of-young, rule: rule-1}
    - {pod: kube-system/dns, node: of-dns, rule: rule-1}
    - {pod: trusted/pinned, node: of-pinned, rule: rule-1}
    - {pod: trusted/db, node: of-db, rule: rule-1}
    - {pod: shop/static, node: of-static, rule: static-pod}
    - {pod: shop/budgeted, node: of-budgeted, rule: rule-1}
explain --snapshot cluster.yaml -o json shop/light --policy plugins/tutorial.yaml:
  exit: 0
  output:
    pod: shop/light
    priority: 5
    policy: dc9590c17f58
    notes: <texts>
    feasible:
    - node: cheap
      score: 10
      scores: {keep_cores.py: 10.0, affinity: 10.0}
    - node: dear
      score: 5
      scores: {keep_cores.py: 6.73, affinity: 0.0}
    - node: gpus
      score: 0
      scores: {keep_cores.py: 0.0, affinity: 0.0}
    preemption: null
    spared: []
explain --snapshot cluster.yaml -o json shop/light --policy plugins/witness.yaml:
  exit: 0
  plugin saw:
    len: 3
    mix: [59750.0, 2.0]
    args:
    - 3
    - 0.25
    - true
    - [a, b]
    pod:
    - shop
    - light
    - 5
    - {app: light}
    - {note: hello}
    request: [500.0, 1073741824.0]
    dtypes: {allocatable: float64, requested: float64, free: float64, label: object, annotation: object, count_pods: float64,
      count_pods elsewhere: float64, affinity: float64}
    allocatable: {cheap: 17179869184.0, dear: 17179869184.0, gpus: 17179869184.0}
    requested: {cheap: 2500.0, dear: 7000.0, gpus: 14250.0}
    free: {cheap: 109.0, dear: 109.0, gpus: 109.0}
    label: {cheap: cheap!, dear: dear!, gpus: gpus!}
    annotation: {cheap: 1!, dear: 9!, gpus: 4!}
    count_pods: {cheap: 0.0, dear: 1.0, gpus: 0.0}
    count_pods elsewhere: {cheap: 0.0, dear: 0.0, gpus: 0.0}
    affinity: {cheap: 30.0, dear: 0.0, gpus: 0.0}
explain --snapshot cluster.yaml -o json shop/urgent --policy plugins/witness.yaml:
  exit: 0
  plugin saw:
    len: 15
    pod:
    - shop
    - urgent
    - 1000
    - {app: urgent}
    - {}
    request: [2000.0, 0.0]
    dtypes: {namespaces: object, priority: float64, runtime: float64, trusted: bool, deletion_cost: float64, gang_size: float64,
      requests: float64, size: float64, size of cpu: float64, annotation: object, node_label: object, node_annotation: object}
    namespaces: {small-2: trusted, small-1: trusted, big: shop, match: games, ledger: gold, annotated: shop, opted-in: shop,
      classy: shop, owned: shop, young: shop, dns: kube-system, pinned: trusted, db: trusted, static: shop, budgeted: shop}
    priority: {small-2: 0.0, small-1: 0.0, big: 0.0, match: 0.0, ledger: 0.0, annotated: 0.0, opted-in: 0.0, classy: 0.0,
      owned: 0.0, young: 0.0, dns: 0.0, pinned: 0.0, db: 0.0, static: 0.0, budgeted: 0.0}
    runtime: {small-2: 200.0, small-1: 100.0, big: 90000.0, match: 1000.0, ledger: 1001.0, annotated: 1002.0, opted-in: 1003.0,
      classy: 1004.0, owned: 1005.0, young: 30.0, dns: 1007.0, pinned: 1008.0, db: 1009.0, static: 1010.0, budgeted: 1011.0}
    trusted: {small-2: true, small-1: true, big: false, match: false, ledger: false, annotated: false, opted-in: false, classy: false,
      owned: false, young: false, dns: false, pinned: true, db: true, static: false, budgeted: false}
    deletion_cost: {small-2: 2.0, small-1: 1.0, big: 0.0, match: 0.0, ledger: 0.0, annotated: 0.0, opted-in: 0.0, classy: 0.0,
      owned: 0.0, young: 0.0, dns: 0.0, pinned: 0.0, db: 0.0, static: 0.0, budgeted: 0.0}
    gang_size: {small-2: 2.0, small-1: 2.0, big: 1.0, match: 1.0, ledger: 1.0, annotated: 1.0, opted-in: 1.0, classy: 1.0,
      owned: 1.0, young: 1.0, dns: 1.0, pinned: 1.0, db: 1.0, static: 1.0, budgeted: 1.0}
    requests: {small-2: 1000.0, small-1: 1000.0, big: 2000.0, match: 2000.0, ledger: 2000.0, annotated: 2000.0, opted-in: 2000.0,
      classy: 2000.0, owned: 2000.0, young: 2000.0, dns: 2000.0, pinned: 2000.0, db: 2000.0, static: 2000.0, budgeted: 2000.0}
    size: {small-2: 0.0179, small-1: 0.0179, big: 0.0357, match: 0.0357, ledger: 0.0357, annotated: 0.0357, opted-in: 0.0357,
      classy: 0.0357, owned: 0.0357, young: 0.0357, dns: 0.0357, pinned: 0.0357, db: 0.0357, static: 0.0357, budgeted: 0.0357}
    size of cpu: {small-2: 0.0179, small-1: 0.0179, big: 0.0357, match: 0.0357, ledger: 0.0357, annotated: 0.0357, opted-in: 0.0357,
      classy: 0.0357, owned: 0.0357, young: 0.0357, dns: 0.0357, pinned: 0.0357, db: 0.0357, static: 0.0357, budgeted: 0.0357}
    annotation: {small-2: '60', small-1: '60', big: none, match: none, ledger: none, annotated: none, opted-in: none, classy: none,
      owned: none, young: none, dns: none, pinned: none, db: none, static: none, budgeted: none}
    node_label: {small-2: mixed!, small-1: mixed!, big: mixed!, match: of-match!, ledger: of-ledger!, annotated: of-annotated!,
      opted-in: of-opted-in!, classy: of-classy!, owned: of-owned!, young: of-young!, dns: of-dns!, pinned: of-pinned!, db: of-db!,
      static: of-static!, budgeted: of-budgeted!}
    node_annotation: {small-2: '7', small-1: '7', big: '7', match: none, ledger: none, annotated: none, opted-in: none, classy: none,
      owned: none, young: none, dns: none, pinned: none, db: none, static: none, budgeted: none}
explain --snapshot cluster.yaml -o json -f deployment.yaml:
  exit: 0
  output:
    pod: default/new
    priority: 0
    policy: default
    notes: <texts>
    feasible:
    - node: cheap
      score: 0
      scores: {affinity: 0.0}
    - node: gpus
      score: 0
      scores: {affinity: 0.0}
    failed:
    - {node: dear, reasons: <texts>}
    - {node: mixed, reasons: <texts>}
    - {node: of-annotated, reasons: <texts>}
    - {node: of-budgeted, reasons: <texts>}
    - {node: of-classy, reasons: <texts>}
    - {node: of-db, reasons: <texts>}
    - {node: of-dns, reasons: <texts>}
    - {node: of-ledger, reasons: <texts>}
    - {node: of-match, reasons: <texts>}
    - {node: of-opted-in, reasons: <texts>}
    - {node: of-owned, reasons: <texts>}
    - {node: of-pinned, reasons: <texts>}
    - {node: of-static, reasons: <texts>}
    - {node: of-young, reasons: <texts>}
    preemption: null
    spared: []
explain shop/checkout --sample: {exit: 0}
explain shop/absent --sample: {exit: 1}
explain: {exit: 2}
explain -o json --evicted shop/big --log saved/enforce.json.log:
  exit: 0
  output:
    pod: shop/big
    searched: {decisions: 11, first: <time>, last: <time>, damagedLines: 0}
    evictedBy:
    - time: <time>
      pod: shop/urgent
      uid: less-harm
      priority: 1000
      mode: enforce
      policy: 99778f76d92f
      offeredNodes: 1
      outcome: evict
      node: mixed
      shortOf: {cpu: 2000}
      victims:
      - {pod: shop/big, uid: big, priority: 0, leaving: false, rule: null}
      cost: default
      pdbViolations: 0
      heldBy: []
      protected: {}
      stock:
        node: mixed
        victims:
        - {pod: trusted/small-1, uid: small-1, priority: 0, leaving: false, rule: less-harm}
        - {pod: trusted/small-2, uid: small-2, priority: 0, leaving: false, rule: less-harm}
      exact: true
      doubt: null
      unknown: null
    sparedBy: []
explain -o json --evicted trusted/small-1 --log saved/enforce.text.log:
  exit: 0
  output:
    pod: trusted/small-1
    searched: {decisions: 11, first: <time>, last: <time>, damagedLines: 0}
    evictedBy: []
    sparedBy:
    - time: <time>
      pod: shop/urgent
      uid: less-harm
      priority: 1000
      mode: enforce
      policy: 99778f76d92f
      offeredNodes: 1
      outcome: evict
      node: mixed
      shortOf: {cpu: 2000}
      victims:
      - {pod: shop/big, uid: big, priority: 0, leaving: false, rule: null}
      cost: default
      pdbViolations: 0
      heldBy: []
      protected: {}
      stock:
        node: mixed
        victims:
        - {pod: trusted/small-1, uid: small-1, priority: 0, leaving: false, rule: less-harm}
        - {pod: trusted/small-2, uid: small-2, priority: 0, leaving: false, rule: less-harm}
      exact: true
      doubt: null
      unknown: null
explain -o json --shadow --log saved/shadow.text.log --log saved/shadow.json.log:
  exit: 0
  output:
    searched: {decisions: 22, first: <time>, last: <time>, damagedLines: 0}
    different: 8
    evictedInstead: 1
    rules:
    - {rule: less-harm, pods: 2, heldBack: 0}
    - {rule: games, pods: 1, heldBack: 1}
    - {rule: no-victims-will-do, pods: 1, heldBack: 0}
    - {rule: preemptor-not-pending, pods: 1, heldBack: 0}
    - {rule: disruption-budget, pods: 0, heldBack: 1}
explain -o json --shadow --url $URL:
  exit: 0
  output:
    searched: {decisions: 11, first: <time>, last: <time>, damagedLines: 0}
    different: 4
    evictedInstead: 1
    rules:
    - {rule: less-harm, pods: 2, heldBack: 0}
    - {rule: games, pods: 1, heldBack: 1}
    - {rule: no-victims-will-do, pods: 1, heldBack: 0}
    - {rule: preemptor-not-pending, pods: 1, heldBack: 0}
    - {rule: disruption-budget, pods: 0, heldBack: 1}
explain --shadow --log cluster.yaml: {exit: 1}
doctor -o json --kubeconfig kubeconfig:
  exit: 3
  output:
    findings:
      leader unchecked: {message: <text>, fix: <text>}
      server unchecked: {message: <text>, fix: <text>}
      access unchecked: {message: <text>, fix: <text>}
      scheduler-config unchecked: {message: <text>, fix: <text>}
      policy unchecked: {message: <text>, fix: <text>}
      candidates unchecked: {message: <text>, fix: <text>}
      scorers unchecked: {message: <text>, fix: <text>}
      rules unchecked: {message: <text>, fix: <text>}
      other-schedulers unchecked: {message: <text>, fix: <text>}
doctor -o json --kubeconfig kubeconfig --policy cluster.yaml:
  exit: 1
  output:
    findings:
      leader unchecked: {message: <text>, fix: <text>}
      server unchecked: {message: <text>, fix: <text>}
      access unchecked: {message: <text>, fix: <text>}
      scheduler-config unchecked: {message: <text>, fix: <text>}
      policy error: {message: <text>, fix: <text>}
      policy unchecked: {message: <text>, fix: <text>}
      candidates unchecked: {message: <text>, fix: <text>}
      scorers unchecked: {message: <text>, fix: <text>}
      rules unchecked: {message: <text>, fix: <text>}
      other-schedulers unchecked: {message: <text>, fix: <text>}
doctor --kubeconfig absent: {exit: 1}
doctor --lease no-slash: {exit: 2}
plugins -o json plugins/keep_cores.py:
  exit: 0
  output:
    plugins:
      affinity:
        kind: scorer
        source: built in
        summary: <text>
        arguments: {}
      least-allocated:
        kind: scorer
        source: built in
        summary: <text>
        arguments:
          resources:
            type: <text>
            required: false
            default: [cpu, memory, nvidia.com/gpu]
      bin-pack:
        kind: scorer
        source: built in
        summary: <text>
        arguments:
          resources:
            type: <text>
            required: false
            default: [cpu, memory, nvidia.com/gpu]
      gpu-fragmentation:
        kind: scorer
        source: built in
        summary: <text>
        arguments:
          gpu: {type: <text>, required: false, default: nvidia.com/gpu}
      default:
        kind: cost
        source: built in
        summary: <text>
        arguments: {}
      work-lost:
        kind: cost
        source: built in
        summary: <text>
        arguments:
          resources:
            type: <text>
            required: false
            default: []
          restartSeconds: {type: <text>, required: false, default: 60}
      cheapest-node:
        kind: scorer
        source: package cheapest-node
        summary: <text>
        arguments:
          key: {type: <text>, required: false, default: price}
          unpriced: {type: <text>, required: false, default: 100}
      since-checkpoint:
        kind: cost
        source: package cheapest-node
        summary: <text>
        arguments:
          key: {type: <text>, required: false, default: checkpoint-seconds}
      plugins/keep_cores.py:keep_cores:
        kind: scorer
        source: file
        summary: <text>
        arguments:
          coresPerGpu: {type: <text>, required: false, default: 6}
    broken:
      broken: {source: package cheapest-node, error: <text>}
plugins absent.py: {exit: 1}
? simulate --nodes nodes.csv --pods pods.csv -o json --timestamps --preempt --seeds 2 --compare bin-pack --outcomes outcomes.csv
: exit: 0
  output:
    nodes: 1
    pods: 4
    fractionalGpusRoundedUp: 0
    notes: <texts>
    runs:
    - name: stock
      placed: 3
      unplaced: 1
      allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
      allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
      strandedGpus: 0.5
      nodesUsed: 1
      victims: 1
      workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
      stdev:
        placed: 0
        unplaced: 0
        allocated: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
        allocation: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
        strandedGpus: 0
        nodesUsed: 0
        victims: 0
        workLost: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
      seeds:
      - seed: 0
        placed: 3
        unplaced: 1
        allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
        allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
        strandedGpus: 0.5
        nodesUsed: 1
        victims: 1
        workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
      - seed: 1
        placed: 3
        unplaced: 1
        allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
        allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
        strandedGpus: 0.5
        nodesUsed: 1
        victims: 1
        workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
    - name: bin-pack
      placed: 3
      unplaced: 1
      allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
      allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
      strandedGpus: 0.5
      nodesUsed: 1
      victims: 1
      workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
      stdev:
        placed: 0
        unplaced: 0
        allocated: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
        allocation: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
        strandedGpus: 0
        nodesUsed: 0
        victims: 0
        workLost: {nvidia.com/gpu: 0, cpu: 0, memory: 0}
      seeds:
      - seed: 0
        placed: 3
        unplaced: 1
        allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
        allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
        strandedGpus: 0.5
        nodesUsed: 1
        victims: 1
        workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
      - seed: 1
        placed: 3
        unplaced: 1
        allocated: {nvidia.com/gpu: 1, cpu: 4000, memory: 4294967296}
        allocation: {nvidia.com/gpu: 0.5, cpu: 0.5, memory: 0.125}
        strandedGpus: 0.5
        nodesUsed: 1
        victims: 1
        workLost: {nvidia.com/gpu: 1, cpu: 6000, memory: 8589934592}
  columns:
    run: [0, stock, stock, stock, stock, stock, stock, stock, stock, bin-pack, bin-pack, bin-pack, bin-pack, bin-pack, bin-pack,
      bin-pack, bin-pack]
    seed: [1, '0', '0', '0', '0', '1', '1', '1', '1', '0', '0', '0', '0', '1', '1', '1', '1']
    namespace: [2, default, default, default, default, default, default, default, default, default, default, default, default,
      default, default, default, default]
    name: [3, brief, batch, service, huge, brief, batch, service, huge, brief, batch, service, huge, brief, batch, service,
      huge]
    priority: [4, '0', '0', '1000', '0', '0', '0', '1000', '0', '0', '0', '1000', '0', '0', '0', '1000', '0']
    outcome: [5, finished, evicted, finished, unplaced, finished, evicted, finished, unplaced, finished, evicted, finished,
      unplaced, finished, evicted, finished, unplaced]
    node: [6, only, only, only, '', only, only, only, '', only, only, only, '', only, only, only, '']
    arrived: [7, '0', '200', '3800', '4000', '0', '200', '3800', '4000', '0', '200', '3800', '4000', '0', '200', '3800', '4000']
    started: [8, '0', '200', '3800', '', '0', '200', '3800', '', '0', '200', '3800', '', '0', '200', '3800', '']
    ended: [9, '100', '3800', '80000', '70000', '100', '3800', '80000', '70000', '100', '3800', '80000', '70000', '100', '3800',
      '80000', '70000']
    preemptor: [10, '', default/service, '', '', '', default/service, '', '', '', default/service, '', '', '', default/service,
      '', '']
? simulate --nodes nodes.csv --pods pods.csv --load 130% --preempt --priorities LS=10,BE=0 --compare plugins/keep_cores.py,plugins/tutorial.yaml
: {exit: 0}
simulate --nodes absent.csv --pods pods.csv: {exit: 1}
simulate: {exit: 2}
scheduler-config:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: default-scheduler
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}
    extenders:
    - {urlPrefix: 'http://127.0.0.1:8888', preemptVerb: preempt, nodeCacheCapable: true, ignorable: false, httpTimeout: 5s}
scheduler-config --profile score:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: default-scheduler
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}
      plugins:
        preScore:
          disabled:
          - {name: InterPodAffinity}
        score:
          disabled:
          - {name: InterPodAffinity}
    extenders:
    - {urlPrefix: 'http://127.0.0.1:8888', preemptVerb: preempt, nodeCacheCapable: true, ignorable: false, httpTimeout: 5s,
      prioritizeVerb: prioritize, weight: 2}
scheduler-config --profile offload:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: default-scheduler
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}
      plugins:
        multiPoint:
          disabled:
          - {name: InterPodAffinity}
    extenders:
    - {urlPrefix: 'http://127.0.0.1:8888', preemptVerb: preempt, nodeCacheCapable: true, ignorable: false, httpTimeout: 5s,
      prioritizeVerb: prioritize, weight: 2, filterVerb: offload/filter}
scheduler-config --profile score --scorers-only --candidate-percentage 10 --scheduler-name second --kubeconfig conf:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: second
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 10}
      plugins:
        preScore:
          disabled:
          - {name: '*'}
        score:
          disabled:
          - {name: '*'}
      percentageOfNodesToScore: 100
    clientConnection: {kubeconfig: conf}
    extenders:
    - {urlPrefix: 'http://127.0.0.1:8888', preemptVerb: preempt, nodeCacheCapable: true, ignorable: false, httpTimeout: 5s,
      prioritizeVerb: prioritize, weight: 2}
scheduler-config --tls-ca ca --tls-cert cert --tls-key key:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: default-scheduler
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 100}
    extenders:
    - urlPrefix: https://127.0.0.1:8888
      preemptVerb: preempt
      nodeCacheCapable: true
      ignorable: false
      httpTimeout: 5s
      tlsConfig: {caFile: ca, certFile: cert, keyFile: key}
      enableHTTPS: true
scheduler-config --merge saved/offload.yaml --candidate-percentage 10:
  exit: 0
  output:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
    - schedulerName: default-scheduler
      pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesPercentage: 10}
      plugins:
        multiPoint:
          disabled:
          - {name: InterPodAffinity}
    extenders:
    - {urlPrefix: 'http://127.0.0.1:8888', preemptVerb: preempt, nodeCacheCapable: true, ignorable: false, httpTimeout: 5s,
      prioritizeVerb: prioritize, weight: 2, filterVerb: offload/filter}
scheduler-config --merge absent.yaml: {exit: 1}
scheduler-config --scorers-only: {exit: 2}
serve --sample --snapshot cluster.yaml: {exit: 2}
