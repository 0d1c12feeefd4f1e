{{- $name := include "reprieve.name" . }}
{{- /* The scheduler reads its config once, so a change must replace the pods. The policy is reloaded without a restart. */}}
{{- $annotations := dict
  "kube-reprieve/lease" (printf "%s/%s" .Release.Namespace $name)
  "checksum/scheduler-config" (include "reprieve.schedulerConfig" . | sha256sum)
  "kubectl.kubernetes.io/default-container" "reprieve"
}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "reprieve.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    # On a full cluster, a new pod has only the room of an old one. The last replica never makes way.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 (gt (int .Values.replicas) 1) }}}
  selector:
    matchLabels: {{- include "reprieve.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reprieve.labels" . | nindent 8 }}
        kube-reprieve/sidecar: "true"
      annotations: {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- include "reprieve.podSettings" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "reprieve.selector" $ | nindent 14 }}
        {{- end }}
      # A scheduler takes a free Lease whatever state its sidecar is in.
      # With a native sidecar, the scheduler starts only once the extender is in sync, and stops first.
      initContainers:
        - name: reprieve
          restartPolicy: Always
          image: {{ include "reprieve.image" . | quote }}
          args:
            - serve
            - --policy=/etc/reprieve/policy.yaml
            - --listen=127.0.0.1:8888
            # From outside, only a port-forward reaches the pod's loopback, and the API server authorises that.
            - --allow-anonymous
            - --status-listen=:8889
            - {{ printf "--scheduler-name=%s" .Values.schedulerName | quote }}
            {{- if .Values.routing.enabled }}
            # The kubelet's port, since a private cluster's firewall lets the API server reach that one.
            - --webhook-listen=:10250
            - --webhook-service={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
            - --log-format={{ .Values.logFormat }}
          env:
            - {name: XDG_STATE_HOME, value: /var/lib/reprieve}
          ports:
            - {name: status, containerPort: 8889}
            {{- if .Values.routing.enabled }}
            - {name: webhook, containerPort: 10250}
            {{- end }}
          startupProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: 8889}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /readyz: a restart does not fix the API server, and loses the record of decisions.
          livenessProbe:
            httpGet: {path: /healthz, port: 8889}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "reprieve.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/reprieve, readOnly: true}
            - {name: state, mountPath: /var/lib/reprieve}
      containers:
        - name: kube-scheduler
          image: {{ include "reprieve.schedulerImage" . | quote }}
          command: [kube-scheduler]
          args:
            - --config=/etc/kube-scheduler/scheduler.yaml
            # The scheduler then needs no permissions in kube-system. Its /metrics still accepts tokens.
            - --authentication-skip-lookup
            # Nothing else retries a pod that only anti-affinity keeps off a node, once a protection has ended.
            - --pod-max-in-unschedulable-pods-duration=20s
            {{- if regexMatch ":v?1\\.32\\." (include "reprieve.schedulerImage" .) }}
            # With them, 1.32 cannot be prompted to retry a pod whose protection has ended.
            - --feature-gates=SchedulerQueueingHints=false
            {{- end }}
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: scheduler, containerPort: 10259}
          # kube-scheduler has no /readyz before 1.31.
          readinessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            {{- if eq .Values.profile "offload" }}
            # The scheduler places nothing without its sidecar. Stopping it hands the Lease to the other replica.
            httpGet: {path: /readyz, port: 8889}
            {{- else }}
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            {{- end }}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext: {{- include "reprieve.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: scheduler, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
        - name: scheduler
          configMap: {name: {{ $name }}-scheduler}
        - name: policy
          configMap: {name: {{ $name }}-policy}
        # It outlives a restart of the sidecar, which learns from it that a plugin hung.
        - name: state
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
