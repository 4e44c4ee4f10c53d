# Any pod takes any call. The admin port is not here: it listens on loopback, and each pod has its own token.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Values.name }}-svc
  labels:
    {{- include "durable.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "durable.selector" . | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.port }}, targetPort: api }
