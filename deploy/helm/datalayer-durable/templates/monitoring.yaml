{{- if .Values.metrics.podMonitor }}
{{- if not .Values.metrics.port }}{{ fail "metrics.podMonitor needs metrics.port" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Values.name }}
  labels:
    {{- merge (include "durable.labels" . | fromYaml) .Values.metrics.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "durable.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Values.name }}
  labels:
    {{- merge (include "durable.labels" . | fromYaml) .Values.metrics.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
