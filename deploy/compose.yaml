# A local stack. Its passwords are public, so every port is published on loopback only.
#
#   docker compose -f deploy/compose.yaml up --build          the server on 4406, PostgreSQL on 5433
#   docker compose -f deploy/compose.yaml up postgres         PostgreSQL alone
#   docker compose -f deploy/compose.yaml up temporal         Temporal on 7233, its UI on 8233
#   docker compose -f deploy/compose.yaml up durable-temporal the same, and a server on it on 4416
name: datalayer-durable

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: durable
      POSTGRES_PASSWORD: durable
      POSTGRES_DB: durable
    ports: ["127.0.0.1:5433:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, on which the server that initialises the database does not listen.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=durable]
      interval: 1s
      retries: 60

  durable:
    build: { context: .., dockerfile: deploy/Dockerfile }
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      DATALAYER_DURABLE_DATABASE_URL: postgres://durable:durable@postgres:5432/durable
      DATALAYER_DURABLE_PROJECTION: none
      DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS: "30"
      DATALAYER_MCP_SERVER_API_KEY: local-key
    ports: ["127.0.0.1:4406:4406"]
    stop_grace_period: 90s

  temporal:
    profiles: [temporal]
    image: temporalio/temporal
    command: [server, start-dev, --ip, 0.0.0.0, --namespace, datalayer]
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]

  durable-temporal:
    profiles: [temporal]
    build: { context: .., dockerfile: deploy/Dockerfile }
    depends_on: [temporal]
    environment:
      DATALAYER_DURABLE_ENGINE: temporal
      DATALAYER_TEMPORAL_ADDRESS: temporal:7233
      DATALAYER_DURABLE_PROJECTION: none
      DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS: "30"
      DATALAYER_MCP_SERVER_API_KEY: local-key
    ports: ["127.0.0.1:4416:4406"]
    stop_grace_period: 90s

volumes:
  postgres:
