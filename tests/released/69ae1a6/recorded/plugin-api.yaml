Bools: {}
Candidates:
  __len__: {required: 0}
  affinity: {required: 0}
  allocatable:
    resource: [0, positional or keyword]
    required: 1
  annotation:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  count_pods:
    labels: [0, positional or keyword]
    namespace: [1, positional or keyword, null]
    required: 1
  free:
    resource: [0, positional or keyword]
    required: 1
  label:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  mix:
    resources: [0, variadic positional]
    required: 0
  names: attribute
  pod: attribute
  requested:
    resource: [0, positional or keyword]
    required: 1
Floats: {}
Pod:
  annotations: attribute
  labels: attribute
  name: attribute
  namespace: attribute
  priority: attribute
  request:
    resource: [0, positional or keyword]
    required: 1
Texts: {}
Victims:
  __len__: {required: 0}
  annotation:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  deletion_cost: attribute
  gang_size: attribute
  label:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  namespaces: attribute
  node_annotation:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  node_label:
    key: [0, positional or keyword]
    default: [1, positional or keyword, '']
    required: 1
  preemptor: attribute
  priority: attribute
  request:
    resource: [0, positional or keyword]
    required: 1
  runtime: attribute
  size:
    resources: [0, variadic positional]
    required: 0
  trusted: attribute
cost:
  function: [0, positional or keyword]
  required: 1
scorer:
  function: [0, positional or keyword]
  required: 1
