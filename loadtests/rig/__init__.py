"""Real etcd, kube-apiserver, kube-scheduler and extender processes, all on loopback."""
