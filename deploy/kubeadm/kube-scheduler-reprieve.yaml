# A kubeadm patch that gives the default scheduler the extender as a sidecar. docs/install.md has the steps.
# kubeadm finds its target by the start of this file's name.
metadata:
  labels:
    kube-reprieve/sidecar: "true"
  annotations:
    kube-reprieve/lease: kube-system/kube-scheduler
spec:
  containers:
    - name: kube-scheduler
      # kubeadm's own flags are in `command`, so these add to them.
      args:
        - --config=/etc/kubernetes/reprieve/scheduler.yaml
        # Nothing else retries a pod that only anti-affinity keeps off a node, once a protection has ended.
        - --pod-max-in-unschedulable-pods-duration=20s
      volumeMounts:
        - {name: reprieve, mountPath: /etc/kubernetes/reprieve, readOnly: true}
    - name: reprieve
      image: REGISTRY/kube-reprieve:0.2.0
      args:
        - serve
        # The scheduler's own roles have all the rights that any profile needs.
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --policy=/etc/kubernetes/reprieve/policy.yaml
        - --scheduler-name=default-scheduler
        - --listen=127.0.0.1:8888
        # The pod is on the host's network. Make this :8889 for Prometheus to reach it.
        - --status-listen=127.0.0.1:8889
        - --log-format=json
      env:
        - {name: XDG_STATE_HOME, value: /tmp} # so that a restart learns that a plugin hung
      ports:
        - {name: status, containerPort: 8889}
      # Plugins load, and may compile, before it listens.
      startupProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 8889}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 150
      readinessProbe:
        httpGet: {host: 127.0.0.1, path: /readyz, port: 8889}
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {host: 127.0.0.1, path: /healthz, port: 8889}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 200m, memory: 512Mi}
        limits: {memory: 1Gi}
      securityContext:
        runAsUser: 0 # only root can read scheduler.conf
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
        - {name: reprieve, mountPath: /etc/kubernetes/reprieve, readOnly: true}
        - {name: reprieve-tmp, mountPath: /tmp} # the root filesystem is read-only
  volumes:
    # A folder, since a mounted file would not follow an editor's rename.
    - name: reprieve
      hostPath: {path: /etc/kubernetes/reprieve, type: Directory}
    - name: reprieve-tmp
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
