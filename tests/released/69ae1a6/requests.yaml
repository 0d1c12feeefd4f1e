# Each is posted with the pod of that name in cluster.yaml. `offer` is short for NodeNameToMetaVictims.
# A reply with victims holds its node for a while, so no later request names that node.
filter: {route: filter, pod: picky, NodeNames: [cheap, dear, gpus]}
filter in lower case: {route: filter, pod: picky, nodenames: [cheap, gpus]}
filter of whole nodes: {route: filter, pod: picky, Nodes: {items: [{metadata: {name: cheap, labels: {host: cheap}}}]}}
filter of an unknown node: {route: filter, pod: picky, NodeNames: [nowhere]}
filter of no pod: {route: filter}
prioritize: {route: prioritize, pod: light, NodeNames: [cheap, dear, gpus, nowhere]}
prioritize with a failing plugin: {route: prioritize, pod: picky, NodeNames: [cheap, dear]}
prioritize of no pod: {route: prioritize}
preempt of no pod: {route: preempt}
never: {route: preempt, pod: polite, offer: {mixed: [big]}}
not pending: {route: preempt, pod: web, offer: {of-static: [static]}}
fits: {route: preempt, pod: light, offer: {cheap: []}}
no victims will do: {route: preempt, pod: picky, offer: {of-young: [young]}}
unknown node: {route: preempt, pod: urgent, offer: {nowhere: [nobody]}}
unknown pod: {route: preempt, pod: urgent, offer: {of-owned: [nobody]}}
held back: {route: preempt, pod: urgent, offer: {of-match: [match], of-db: [db]}}
too few victims: {route: preempt, pod: urgent, offer: {of-classy: []}}
less harm: {route: preempt, pod: urgent, offer: {mixed: [small-1, small-2]}}
override: {route: preempt, pod: critical, offer: {of-ledger: [ledger]}}
whole victims and a PDB: {route: preempt, pod: light, NodeNameToVictims: {of-budgeted: {Pods: [{metadata: {uid: budgeted}}], NumPDBViolations: 1}}}
offload: {route: offload/filter, pod: picky, NodeNames: [cheap, dear, gpus]}
