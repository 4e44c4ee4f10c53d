# The Service is <name>-svc, and each Deployment is <name>-<queue>.
name: datalayer-durable

image:
  repository: datalayer/durable
  # Defaults to the chart's appVersion. If set, it is the application's version too. Quote it: YAML reads 1.10 as 1.1.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# postgres (or dbos, which means the same), or temporal.
engine: postgres

# One Deployment each. A queue may also set slots, resources and env, and null leaves it out.
queues:
  agent: { replicas: 1 }
  approval: { replicas: 1 }
  contents: { replicas: 1 }
  environments: { replicas: 1 }
  evals: { replicas: 1 }
  notebook: { replicas: 1 }
  orchestration: { replicas: 1 }
  sandbox: { replicas: 1 }

# Answer the API, but run nothing. It is for the time after a restore.
hold: false

database:
  secret: datalayer-durable-dbos
  # The Secret's key that holds the URL.
  key: DBOS_DATABASE_URL
  # A pod opens three more than this. The least is 3.
  poolSize: 3
  # What PostgreSQL leaves to these pods: its default of 100, less the 3 that it keeps for superusers.
  # The chart refuses replicas that would need more during a rollout.
  maxConnections: 97
  # Start although the Python service has open runs, because its workers are still finishing them.
  dbosDraining: false

temporal:
  address: ""
  namespace: datalayer
  tls: false
  # A Secret whose key DATALAYER_TEMPORAL_API_KEY is mounted as a file.
  apiKeySecret: ""

keys:
  # The Secret that holds keys under their variables' names. Every key is optional.
  secret: datalayer-durable-secret
  # Further Secrets with callers' keys. On a clash, the one above wins.
  callerSecrets: [datalayer-durable]
  # Keys for calls in. They are mounted as files, so they rotate with no restart.
  callers:
    - DATALAYER_MCP_SERVER_API_KEY
    - DATALAYER_SCHEDULER_DURABLE_API_KEY
    - DATALAYER_AI_AGENTS_API_KEY
    - DATALAYER_RUNTIMES_DURABLE_API_KEY
    - DATALAYER_CONTENTS_API_KEY
    - DATALAYER_OPERATOR_API_KEY
  # Keys for calls out. They are variables, so they change with the next rollout.
  outbound:
    - DATALAYER_RUNTIMES_API_KEY
    - DATALAYER_DURABLE_RUNTIMES_API_KEY
    - DATALAYER_IAM_API_KEY
    - DATALAYER_DURABLE_IAM_API_KEY
    - DATALAYER_AI_AGENTS_API_KEY
    - DATALAYER_CONTENTS_API_KEY
    - DATALAYER_SOLR_USERNAME
    - DATALAYER_SOLR_PASSWORD
    - DATALAYER_OTEL_API_KEY

# Accept a platform administrator's own token, which IAM checks. Without it Datalayer's CLI gets 401.
adminTokens: false

# Addresses and CIDR ranges, beside the public ones, at which an execution may name its worker.
workerNetworks: []

# The teams that orchestration can run, by file name: --set-file teams.review=review.yaml, or the definition itself.
teams: {}

# What `datalayer-durable check` prints for DATALAYER_DURABLE_NAMES_FILE and DATALAYER_SOLR_FIELDS_FILE.
# Give each with --set-file: in a values file, Helm may drop the nulls that ignore a name.
names: ""
solrFields: ""

# Any other setting of docs/configuration.md and docs/telemetry.md. Keys don't belong here.
env:
  DATALAYER_SOLR_ZK_HOST: solr-datalayer-solrcloud-zookeeper-headless.datalayer-solr.svc.cluster.local
  DATALAYER_RUNTIMES_URL: ""
  DATALAYER_IAM_URL: ""
  DATALAYER_SPACER_URL: ""
  DATALAYER_CONTENTS_URL: ""
  DATALAYER_AI_AGENTS_URL: ""
  DATALAYER_AI_INFERENCE_URL: ""
  DATALAYER_SCHEDULER_URL: ""
  OTEL_EXPORTER_OTLP_ENDPOINT: ""
  LOG_LEVEL: info

# How long a stopping pod waits for a step that can't be repeated. A notebook cell is handed over at once.
# Kubernetes is told to wait a minute longer.
drainSeconds: 660

port: 4406

ingress:
  # Setting a host renders the Ingress.
  host: ""
  className: datalayer-traefik
  # Defaults to <name>-tls.
  tlsSecret: ""
  # Keys travel on every request, so the route must not answer without TLS.
  annotations:
    cert-manager.io/cluster-issuer: letsencrypt
    traefik.ingress.kubernetes.io/router.entrypoints: websecure
    traefik.ingress.kubernetes.io/router.tls: "true"

metrics:
  # Serves only /metrics, and is not on the Service. 0 turns it off.
  port: 9464
  # These two need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # What your Prometheus selects them by.
  labels: {}

# How many of all the pods an eviction may take at once.
maxUnavailable: 1

resources:
  requests: { cpu: 100m, memory: 128Mi }
  limits: { memory: 1Gi }
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
