# The names that the user docs of a release showed. Add a new release's; never remove one.
# The keys of an eviction are those in 921529d/saved/shadow.log.
commands:
  audit: [--kubeconfig, --snapshot, --sample, --policy, -o]
  check-policy: []
  demo: []
  doctor: [--kubeconfig, --lease, --url, --policy, --scheduler-config, --user, -o]
  explain: [-f, --name, --replicas, --evicted, --shadow, -n, --kubeconfig, --lease, --snapshot, --sample, --policy,
    --url, --tls-ca, --tls-cert, --tls-key, --log, -o]
  loadtest: [--snapshot, --sample, --policy, --host, --latency-goal, --html, --ramp, --step-time, --max-rate,
    --replay, --speed]
  plugins: [-o]
  scheduler-config: [--profile, --merge, --url, --candidate-percentage, --scheduler-name, --kubeconfig,
    --scorers-only, --tls-ca, --tls-cert, --tls-key]
  serve: [--kubeconfig, --snapshot, --sample, --policy, --listen, --status-listen, --tls-cert, --tls-key,
    --tls-client-ca, --allow-remote, --log-format, --record, --record-limit, --record-annotation]
  simulate: [--nodes, --pods, --snapshot, --cluster, --columns, --node-columns, --compare, --sweep, --load,
    --share-gpus, --timestamps, --jobs, --preempt, --priorities, --keep-bound, --seed, --seeds, --processes, --html,
    --outcomes, -o]

routes:
  POST: [/filter, /offload/filter, /prioritize, /preempt]
  GET: [/decisions, /held-back, /healthz, /readyz, /metrics]

metrics: # with their labels
  reprieve_request_seconds: [verb]
  reprieve_request_errors_total: [verb]
  reprieve_preemptions_total: [outcome]
  reprieve_victims_total: []
  reprieve_spared_total: [rule]
  reprieve_shadow_differences_total: [rule]
  reprieve_held_back_total: [rule]
  reprieve_held_back_pods: []
  reprieve_overrides_total: [rule]
  reprieve_doubts_total: [doubt]
  reprieve_unoffered_nodes_total: []
  reprieve_unoffered_misses_total: []
  reprieve_search_limit_reached_total: []
  reprieve_in_flight: []
  reprieve_in_flight_wait_seconds_total: []
  reprieve_policy_info: [hash, mode]
  reprieve_policy_last_reload_successful: []
  reprieve_policy_reload_errors_total: []
  reprieve_api_writes_total: [write, result]
  reprieve_tls_last_reload_successful: []
  reprieve_plugin_seconds: [kind, plugin]
  reprieve_plugin_errors_total: [kind, plugin]
  reprieve_ready: []
  reprieve_clock_skew_seconds: []
  reprieve_mirror_age_seconds: [kind]
  reprieve_watch_errors_total: [kind]
  reprieve_unwatched_owner_kinds: []
  reprieve_mirror_objects: [kind]
  reprieve_unreadable_objects_total: [kind]
  reprieve_dropped_log_lines_total: []

records:
  decision: [time, mode, policy, pod, uid, priority, workload, outcome, doubt, node, shortOf, victims, stock, heldBy,
    heldUntil, heldByBudgets, protected, cost, offeredNodes, pdbViolations, allNodes, exact, unknown]
  victim: [pod, uid, priority, workload, leaving, rule, loss, cost]
  loss: [requests, workSeconds, willBeReplaced, tiedToNode, fitsElsewhere, gangSize]

values: # of two keys of a decision
  outcome: [evict, preemption-policy-never, preemptor-not-pending, awaiting-victims, awaiting-siblings, backing-off,
    fits-without-victims, held-back, cache-mismatch, placements-in-flight, no-victims-will-do, victims-unconfirmed]
  doubt: [unknown-node, unknown-pod, too-few-victims, spare-victim, pending-claim]

plugins: # the built-in ones, with their arguments
  affinity: []
  least-allocated: [resources]
  bin-pack: [resources]
  gpu-fragmentation: [gpu]
  gpu-lookahead: [gpu, filled, nextPod, smallFirst]
  random: []
  best-fit: [cores, gpus]
  dot-product: [cores, gpus]
  default: [disruptionSeconds, restartSeconds, waitSeconds]
  fewest-pods: []
  work-lost: [resources, restartSeconds]

python: # a function has the parameters that may be given by name
  scoring.plugins:
    Binding.gpus:
    Binding.node:
    Binding.pod:
    Bools:
    Candidates.__len__: []
    Candidates.affinity: []
    Candidates.allocatable: [resource]
    Candidates.annotation: [key, default]
    Candidates.count_pods: [labels, namespace, topology_key]
    Candidates.free: [resource]
    Candidates.gpus: [resource]
    Candidates.label: [key, default]
    Candidates.mix: []
    Candidates.mix_by_node: []
    Candidates.names:
    Candidates.pick_gpus: [devices]
    Candidates.pod:
    Candidates.requested: [resource]
    Floats:
    Ints:
    Pod.annotations:
    Pod.labels:
    Pod.name:
    Pod.namespace:
    Pod.priority:
    Pod.request: [resource]
    Texts:
    Victims.__len__: []
    Victims.annotation: [key, default]
    Victims.deletion_cost:
    Victims.fits_elsewhere:
    Victims.gang_size:
    Victims.label: [key, default]
    Victims.namespaces:
    Victims.node_annotation: [key, default]
    Victims.node_label: [key, default]
    Victims.node_share: []
    Victims.preemptor:
    Victims.priority:
    Victims.request: [resource]
    Victims.runs_to_completion:
    Victims.runtime:
    Victims.since_checkpoint:
    Victims.size: []
    Victims.tied_to_node:
    Victims.trusted:
    Victims.will_be_replaced:
    cost: [function]
    gang_cost: [function]
    scorer: [function]
  kube_reprieve:
    PluginError:
    Results.curves: []
    Results.html: []
    Results.json: []
    Results.notes:
    Results.outcomes: []
    Results.rows: []
    simulate: [compare, nodes, pods, snapshot, cluster, columns, node_columns, load, share_gpus, timestamps, jobs,
      preempt, priorities, keep_bound, seed, seeds, processes, outcomes]
    sweep: []
  kube_reprieve.testing:
    candidates: [pod, nodes, pending]
    node: [name, cpu, memory, gpu, resources, labels, annotations, pods]
    picked_gpus: [view]
    pod: [name, cpu, memory, gpu, resources, device, namespace, priority, labels, annotations, runtime, owner]
    victims: [preemptor, nodes, trusted_namespaces]
