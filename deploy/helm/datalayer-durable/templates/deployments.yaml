{{- include "durable.check" . }}
{{- $files := include "durable.files" . }}
{{- range $queue, $settings := .Values.queues }}
{{- if $settings }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Values.name }}-{{ $queue }}
  labels:
    {{- include "durable.labels" $ | nindent 4 }}
spec:
  replicas: {{ dig "replicas" 1 $settings }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "durable.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $queue }}
  template:
    metadata:
      labels:
        {{- include "durable.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $queue }}
      # The files are read at start, so a change to one has to replace the pods.
      annotations: {{ toJson (merge (dict "checksum/files" (sha256sum $files)) ($.Values.podAnnotations | default dict)) }}
    spec:
      # After the drain come the requests in flight, and the last telemetry.
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 60 }}
      automountServiceAccountToken: false
      # A Service named datalayer-durable would otherwise set DATALAYER_DURABLE_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      affinity: {{ toJson $.Values.affinity }}
      containers:
        - name: durable
          image: "{{ $.Values.image.repository }}:{{ include "durable.version" $ }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve{{ if $.Values.hold }}, --hold{{ end }}]
          env:
            {{- include "durable.env" (dict "root" $ "queue" $queue "settings" $settings) | nindent 12 }}
          ports:
            - { name: api, containerPort: {{ $.Values.port }} }
            {{- with $.Values.metrics.port }}
            - { name: metrics, containerPort: {{ . }} }
            {{- end }}
          # The API answers once the schema is migrated.
          startupProbe:
            httpGet: { path: /api/durable/healthz, port: api }
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 150
          # Not readyz: restarting a pod doesn't bring its database back.
          livenessProbe:
            httpGet: { path: /api/durable/healthz, port: api }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /api/durable/readyz, port: api }
            timeoutSeconds: 5
          {{- if semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version }}
          # An idle pod exits at once, before the Service has stopped sending to it.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          {{- end }}
          resources: {{ toJson ($settings.resources | default $.Values.resources) }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /etc/datalayer-durable/keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- range $folder, $content := fromJson $files }}
            {{- if $content }}
            - { name: {{ $folder }}, mountPath: /etc/datalayer-durable/{{ $folder }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        # It also holds the admin port's token, which "datalayer-durable link" prints.
        - name: tmp
          emptyDir: {}
        - name: keys
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range concat $.Values.keys.callerSecrets (list $.Values.temporal.apiKeySecret $.Values.keys.secret) | compact | uniq }}
              - secret: { name: {{ . | quote }}, optional: true }
              {{- end }}
        {{- range $folder, $content := fromJson $files }}
        {{- if $content }}
        - name: {{ $folder }}
          configMap: { name: {{ $.Values.name }}-{{ $folder }} }
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
