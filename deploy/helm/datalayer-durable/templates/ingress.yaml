{{- with .Values.ingress }}
{{- if .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Values.name }}
  labels:
    {{- include "durable.labels" $ | nindent 4 }}
  annotations:
    {{- toYaml .annotations | nindent 4 }}
spec:
  ingressClassName: {{ .className }}
  tls:
    - hosts: [{{ .host | quote }}]
      secretName: {{ .tlsSecret | default (printf "%s-tls" $.Values.name) }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /api/durable
            pathType: Prefix
            backend:
              service:
                name: {{ $.Values.name }}-svc
                port: { name: api }
{{- end }}
{{- end }}
