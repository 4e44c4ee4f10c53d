{{- range $folder, $files := include "durable.files" . | fromJson }}
{{- if $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Values.name }}-{{ $folder }}
  labels:
    {{- include "durable.labels" $ | nindent 4 }}
data: {{ toJson $files }}
{{- end }}
{{- end }}
