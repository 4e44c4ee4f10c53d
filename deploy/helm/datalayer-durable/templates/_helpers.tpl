{{- define "durable.version" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "durable.selector" -}}
app.kubernetes.io/name: {{ .Values.name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "durable.labels" -}}
{{ include "durable.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Refuses values that would fail later, and somewhere else. */}}
{{- define "durable.check" -}}
{{- if kindIs "float64" .Values.image.tag }}
  {{- fail "image.tag was read as a number, which loses digits: put it in quotes" }}
{{- end }}
{{- if and .Values.adminTokens (not .Values.env.DATALAYER_IAM_URL) }}
  {{- fail "adminTokens has IAM check each token: set env.DATALAYER_IAM_URL" }}
{{- end }}
{{- if eq .Values.engine "temporal" }}
  {{- $_ := required "the engine temporal needs temporal.address" .Values.temporal.address }}
{{- else if has .Values.engine (list "postgres" "dbos") }}
  {{- $pods := 0 }}
  {{- range .Values.queues }}
    {{- if . }}{{ $pods = add $pods (dig "replicas" 1 .) }}{{ end }}
  {{- end }}
  {{- /* A draining pod keeps its connections, and maxSurge doesn't count it: every pod may exist twice. */}}
  {{- $needed := mul 2 $pods (add .Values.database.poolSize 3) }}
  {{- if gt $needed (int64 .Values.database.maxConnections) }}
    {{- fail (printf "%d pods need up to %d connections during a rollout: raise PostgreSQL's max_connections, and then database.maxConnections" $pods $needed) }}
  {{- end }}
{{- else }}
  {{- fail (printf "engine is %q, and must be postgres, dbos or temporal" .Values.engine) }}
{{- end }}
{{- end }}

{{/* The operator's files, by name, as JSON. Teams and mappings are apart, since every file of the teams' folder is a team. */}}
{{- define "durable.files" -}}
{{- $files := dict "teams" dict "mappings" dict }}
{{- range $name, $team := .Values.teams }}
  {{- $_ := set $files.teams (printf "%s.yaml" $name) (ternary $team (toJson $team) (kindIs "string" $team)) }}
{{- end }}
{{- range $name, $file := dict "names" .Values.names "solrFields" .Values.solrFields }}
  {{- if not (kindIs "string" ($file | default "")) }}
    {{- fail (printf "%s must be the text of a JSON file: give it with --set-file" $name) }}
  {{- else if $file }}
    {{- $_ := set $files.mappings (printf "%s.json" $name) $file }}
  {{- end }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* The variables of one queue's pods. It takes root, queue and settings. */}}
{{- define "durable.env" -}}
{{- $values := .root.Values }}
{{- $env := dict
  "DATALAYER_DURABLE_ENGINE" $values.engine
  "DATALAYER_DURABLE_QUEUES" .queue
  "DATALAYER_DURABLE_SLOTS" .settings.slots
  "DATALAYER_DURABLE_APPLICATION_VERSION" (include "durable.version" .root)
  "DATALAYER_DURABLE_PORT" $values.port
  "DATALAYER_DURABLE_METRICS_PORT" ($values.metrics.port | default "")
  "DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS" $values.drainSeconds }}
{{- $_ := set $env "DATALAYER_DURABLE_ADMIN_TOKENS" ($values.adminTokens | default "") }}
{{- $_ := set $env "DATALAYER_DURABLE_WORKER_NETWORKS" (join "," $values.workerNetworks) }}
{{- if $values.teams }}{{ $_ := set $env "DATALAYER_DURABLE_TEAMS_DIR" "/etc/datalayer-durable/teams" }}{{ end }}
{{- if $values.names }}{{ $_ := set $env "DATALAYER_DURABLE_NAMES_FILE" "/etc/datalayer-durable/mappings/names.json" }}{{ end }}
{{- if $values.solrFields }}{{ $_ := set $env "DATALAYER_SOLR_FIELDS_FILE" "/etc/datalayer-durable/mappings/solrFields.json" }}{{ end }}
{{- range $values.keys.callers }}
  {{- $_ := set $env (printf "%s_FILE" .) (printf "/etc/datalayer-durable/keys/%s" .) }}
{{- end }}
{{- if eq $values.engine "temporal" }}
  {{- $_ := set $env "DATALAYER_TEMPORAL_ADDRESS" $values.temporal.address }}
  {{- $_ := set $env "DATALAYER_TEMPORAL_NAMESPACE" $values.temporal.namespace }}
  {{- $_ := set $env "DATALAYER_TEMPORAL_TLS" ($values.temporal.tls | default "") }}
  {{- if $values.temporal.apiKeySecret }}
    {{- $_ := set $env "DATALAYER_TEMPORAL_API_KEY_FILE" "/etc/datalayer-durable/keys/DATALAYER_TEMPORAL_API_KEY" }}
  {{- end }}
{{- else }}
  {{- $_ := set $env "DATALAYER_DURABLE_POOL_SIZE" $values.database.poolSize }}
  {{- $_ := set $env "DATALAYER_DURABLE_DBOS_DRAINING" $values.database.dbosDraining }}
{{- end }}
{{- range list $values.env (.settings.env | default dict) }}
  {{- range $name, $value := . }}{{ $_ := set $env $name $value }}{{ end }}
{{- end -}}
- name: DATALAYER_DURABLE_EXECUTOR_ID
  valueFrom:
    fieldRef: { fieldPath: metadata.name }
{{- if ne $values.engine "temporal" }}
- name: DATALAYER_DURABLE_DATABASE_URL
  valueFrom:
    secretKeyRef: { name: {{ $values.database.secret | quote }}, key: {{ $values.database.key | quote }} }
{{- end }}
{{- range $values.keys.outbound }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: { name: {{ $values.keys.secret | quote }}, key: {{ . }}, optional: true }
{{- end }}
{{- range $name, $value := $env }}
{{- if and (hasSuffix "_VERSION" $name) (kindIs "float64" $value) }}
  {{- fail (printf "%s was read as a number, which loses digits: put it in quotes" $name) }}
{{- end }}
{{- /* Through JSON, which writes a large number without an exponent. */}}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- if not (has $text (list "" "null")) }}
- name: {{ $name }}
  value: {{ $text | quote }}
{{- end }}
{{- end }}
{{- end }}
