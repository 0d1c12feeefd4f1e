replies:
  filter:
  - 200
  - NodeNames: [cheap]
    FailedNodes: {dear: <text>}
    FailedAndUnresolvableNodes: {gpus: <text>}
    Error: ''
  filter in lower case:
  - 200
  - NodeNames: [cheap]
    FailedNodes: {}
    FailedAndUnresolvableNodes: {gpus: <text>}
    Error: ''
  filter of whole nodes:
  - 200
  - NodeNames: [cheap]
    FailedNodes: {}
    FailedAndUnresolvableNodes: {}
    Error: ''
    Nodes:
      items:
      - metadata:
          name: cheap
          labels: {host: cheap}
  filter of an unknown node:
  - 200
  - NodeNames: []
    FailedNodes: {}
    FailedAndUnresolvableNodes: {nowhere: <text>}
    Error: <text>
  filter of no pod:
  - 200
  - NodeNames: []
    FailedNodes: {}
    FailedAndUnresolvableNodes: {}
    Error: <text>
  prioritize:
  - 200
  - - {Host: cheap, Score: 5}
    - {Host: dear, Score: 10}
    - {Host: gpus, Score: 4}
    - {Host: nowhere, Score: 0}
  prioritize with a failing plugin:
  - 200
  - - {Host: cheap, Score: 0}
    - {Host: dear, Score: 10}
  prioritize of no pod:
  - 400
  - {Error: <text>}
  preempt of no pod:
  - 400
  - NodeNameToMetaVictims: {}
    Error: <text>
  never:
  - 200
  - NodeNameToMetaVictims: {}
  not pending:
  - 200
  - NodeNameToMetaVictims:
      of-static:
        Pods:
        - {UID: static}
        NumPDBViolations: 0
  fits:
  - 200
  - NodeNameToMetaVictims:
      cheap:
        Pods: []
        NumPDBViolations: 0
  no victims will do:
  - 200
  - NodeNameToMetaVictims:
      of-young:
        Pods:
        - {UID: young}
        NumPDBViolations: 0
  unknown node:
  - 200
  - NodeNameToMetaVictims:
      nowhere:
        Pods:
        - {UID: nobody}
        NumPDBViolations: 0
  unknown pod:
  - 200
  - NodeNameToMetaVictims:
      of-owned:
        Pods:
        - {UID: nobody}
        NumPDBViolations: 0
  held back:
  - 200
  - NodeNameToMetaVictims:
      of-match:
        Pods:
        - {UID: match}
        NumPDBViolations: 0
      of-db:
        Pods:
        - {UID: db}
        NumPDBViolations: 0
  too few victims:
  - 200
  - NodeNameToMetaVictims:
      of-classy:
        Pods: []
        NumPDBViolations: 0
  less harm:
  - 200
  - NodeNameToMetaVictims:
      mixed:
        Pods:
        - {UID: small-1}
        - {UID: small-2}
        NumPDBViolations: 0
  override:
  - 200
  - NodeNameToMetaVictims:
      of-ledger:
        Pods:
        - {UID: ledger}
        NumPDBViolations: 0
  whole victims and a PDB:
  - 200
  - NodeNameToMetaVictims:
      of-budgeted:
        Pods:
        - {UID: budgeted}
        NumPDBViolations: 1
  offload:
  - 200
  - NodeNames: [cheap]
    FailedNodes: {dear: <text>}
    FailedAndUnresolvableNodes: {gpus: <text>}
    Error: ''
routes:
  verbs: {/healthz: 200, /readyz: 200, /metrics: 200, /decisions: 200}
  status: {/healthz: 200, /readyz: 200, /metrics: 200, /decisions: 404, /preempt: 404}
decisions:
  decisions:
  - time: <time>
    pod: shop/polite
    uid: never
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: preemption-policy-never
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: ''
      victims: []
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/web
    uid: web
    priority: 2000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: preemptor-not-pending
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: of-static
      victims:
      - {pod: shop/static, uid: static, priority: 0, leaving: false, rule: preemptor-not-pending}
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/light
    uid: fits
    priority: 5
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: fits-without-victims
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: ''
      victims: []
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/picky
    uid: no-victims-will-do
    priority: 0
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: no-victims-will-do
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: of-young
      victims:
      - {pod: shop/young, uid: young, priority: 0, leaving: false, rule: no-victims-will-do}
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/urgent
    uid: unknown-node
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: no-victims-will-do
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: ''
      victims: []
    exact: true
    doubt: unknown-node
    unknown: {node: nowhere, uid: null}
  - time: <time>
    pod: shop/urgent
    uid: unknown-pod
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: no-victims-will-do
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: ''
      victims: []
    exact: true
    doubt: unknown-pod
    unknown: {node: of-owned, uid: nobody}
  - time: <time>
    pod: shop/urgent
    uid: held-back
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 2
    outcome: held-back
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: [disruption-budget, games]
    protected: {games: 1, disruption-budget: 1}
    stock:
      node: of-match
      victims:
      - {pod: games/match, uid: match, priority: 0, leaving: false, rule: games}
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/urgent
    uid: too-few-victims
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: no-victims-will-do
    node: ''
    shortOf: {}
    victims: []
    cost: null
    pdbViolations: 0
    heldBy: []
    protected: {}
    stock:
      node: ''
      victims: []
    exact: true
    doubt: too-few-victims
    unknown: null
  - time: <time>
    pod: shop/urgent
    uid: less-harm
    priority: 1000
    mode: shadow
    policy: 18c427eb3e58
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
  - time: <time>
    pod: kube-system/critical
    uid: override
    priority: 2000000000
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: evict
    node: of-ledger
    shortOf: {cpu: 2000}
    victims:
    - {pod: gold/ledger, uid: ledger, priority: 0, leaving: false, rule: gold}
    cost: default
    pdbViolations: 0
    heldBy: []
    protected: {gold: 1}
    stock:
      node: of-ledger
      victims:
      - {pod: gold/ledger, uid: ledger, priority: 0, leaving: false, rule: null}
    exact: true
    doubt: null
    unknown: null
  - time: <time>
    pod: shop/light
    uid: whole-victims-and-a-PDB
    priority: 5
    mode: shadow
    policy: 18c427eb3e58
    offeredNodes: 1
    outcome: evict
    node: of-budgeted
    shortOf: {cpu: 500}
    victims:
    - {pod: shop/budgeted, uid: budgeted, priority: 0, leaving: false, rule: null}
    cost: default
    pdbViolations: 1
    heldBy: []
    protected: {}
    stock:
      node: of-budgeted
      victims:
      - {pod: shop/budgeted, uid: budgeted, priority: 0, leaving: false, rule: null}
    exact: true
    doubt: null
    unknown: null
metrics:
  reprieve_mirror_objects:
    type: gauge
    kind: {Node: 16, Pod: 24, Namespace: 5, PodDisruptionBudget: 2}
  reprieve_unreadable_objects_total:
    type: counter
    kind: {Node: 0, Pod: 0, Namespace: 0, PodDisruptionBudget: 0}
  reprieve_mirror_age_seconds:
    type: gauge
    kind: !including [Namespace, Node, Pod, PodDisruptionBudget]
  reprieve_watch_errors_total:
    type: counter
    kind: {Node: 0, Pod: 0, Namespace: 0, PodDisruptionBudget: 0}
  reprieve_policy_info:
    type: gauge
    hash: {18c427eb3e58: 1}
    mode: {shadow: 1}
  reprieve_policy_last_reload_successful: {type: gauge, value: 1}
  reprieve_policy_reload_errors_total: {type: counter, value: 0}
  reprieve_plugin_seconds_count:
    type: histogram
    le: !including [1.0e-05, 4.0e-05, 0.00016, 0.00064, 0.00256, 0.01024, 0.04096, 0.16384, 0.65536, 2.62144, .inf]
    kind: !including [cost, scorer]
    plugin: !including [affinity, bin-pack, default, 'witness.py:failing']
  reprieve_plugin_errors_total:
    type: counter
    kind: {scorer: 1, cost: 0}
    plugin: {affinity: 0, bin-pack: 0, 'witness.py:failing': 1, default: 0}
  process_virtual_memory_bytes: {type: gauge}
  process_resident_memory_bytes: {type: gauge}
  process_start_time_seconds: {type: gauge}
  process_cpu_seconds_total: {type: counter}
  process_open_fds: {type: gauge}
  process_max_fds: {type: gauge}
  reprieve_request_seconds_count:
    type: histogram
    le: !including [5.0e-05, 0.0001, 0.00015, 0.0002, 0.0003, 0.0005, 0.00075, 0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05,
      0.1, 0.25, 0.5, 1.0, 2.5, 5.0, .inf]
    verb: {filter: 6, prioritize: 3, preempt: 12}
  reprieve_request_errors_total:
    type: counter
    verb: {filter: 1, prioritize: 1, preempt: 1}
  reprieve_api_writes_total:
    type: counter
    result: {ok: 0, failed: 0}
    write: {event: 0, wake: 0, nominate: 0, clear-nomination: 0}
  reprieve_in_flight_wait_seconds_total: {type: counter}
  reprieve_in_flight: {type: gauge}
  reprieve_ready: {type: gauge, value: 1}
  reprieve_tls_last_reload_successful: {type: gauge, value: 1}
  reprieve_preemptions_total:
    type: counter
    outcome: {evict: 0, preemption-policy-never: 0, preemptor-not-pending: 0, awaiting-victims: 0, fits-without-victims: 0,
      held-back: 0, placements-in-flight: 0, no-victims-will-do: 0, victims-unconfirmed: 0, shadow: 11}
  reprieve_victims_total: {type: counter, value: 0}
  reprieve_doubts_total:
    type: counter
    doubt: {unknown-node: 1, unknown-pod: 1, too-few-victims: 1, spare-victim: 0, pending-claim: 0}
  reprieve_search_limit_reached_total: {type: counter, value: 0}
  reprieve_spared_total:
    type: counter
    rule: {static-pod: 0, protected-namespace: 0, protect-annotation: 0, disruption-budget: 0, less-harm: 0, evict: 0, preemption-policy-never: 0,
      preemptor-not-pending: 0, awaiting-victims: 0, fits-without-victims: 0, held-back: 0, placements-in-flight: 0, no-victims-will-do: 0,
      victims-unconfirmed: 0, annotated: 0, classy: 0, gold: 0, games: 0, rule-7: 0, owned: 0, opted-in: 0}
  reprieve_held_back_total:
    type: counter
    rule: {static-pod: 0, protected-namespace: 0, protect-annotation: 0, disruption-budget: 0, less-harm: 0, annotated: 0,
      classy: 0, gold: 0, games: 0, rule-7: 0, owned: 0, opted-in: 0}
  reprieve_overrides_total:
    type: counter
    rule: {static-pod: 0, protected-namespace: 0, protect-annotation: 0, disruption-budget: 0, less-harm: 0, annotated: 0,
      classy: 0, gold: 0, games: 0, rule-7: 0, owned: 0, opted-in: 0}
  reprieve_shadow_differences_total:
    type: counter
    rule: {static-pod: 0, protected-namespace: 0, protect-annotation: 0, disruption-budget: 0, less-harm: 2, evict: 0, preemption-policy-never: 0,
      preemptor-not-pending: 1, awaiting-victims: 0, fits-without-victims: 0, held-back: 0, placements-in-flight: 0, no-victims-will-do: 1,
      victims-unconfirmed: 0, annotated: 0, classy: 0, gold: 0, games: 1, rule-7: 0, owned: 0, opted-in: 0}
exit on SIGTERM: 0
log: {holds the decisions: true}
