"""kube-reprieve's service. Internal: the public surface is the `reprieve` command and the HTTP routes."""
