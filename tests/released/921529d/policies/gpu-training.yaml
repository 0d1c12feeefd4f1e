# yaml-language-server: $schema=../policy.schema.json
# GPU training: let a job reach its first checkpoint, and then lose as little work as can be.
apiVersion: kube-reprieve/v1
kind: Policy
preemption:
  mode: shadow # change to enforce once `reprieve explain --shadow` shows what you expect
  # Resources times the time since the last checkpoint, for the whole gang: two 1-GPU notebooks go before an
  # 8-GPU job of the same age. Unlike the default cost, it counts a notebook's running time as work.
  cost: {name: work-lost}
  # Gangs, checkpoints, hard PDBs and the kube-reprieve/protect annotation count here.
  # Whoever can create pods in these namespaces can also protect them for good.
  trustedNamespaces: [train-*]
  protect:
    - name: first-checkpoint
      namespaces: [train-*]
      ownerKinds: [Job, PyTorchJob, MPIJob]
      minRuntime: 30m
    # The device plugin and driver: without them, the node has no GPUs to give.
    - name: gpu-operator
      namespaces: [gpu-operator]
      ownerKinds: [DaemonSet]
