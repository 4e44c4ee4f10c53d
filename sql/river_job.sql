-- Never executed: this tells sqlc the columns of River's job table that the queries use.
-- A test checks them against River's own migrations.

CREATE SCHEMA durable;

CREATE TABLE durable.river_job (
    id bigserial PRIMARY KEY,
    state text NOT NULL,
    args jsonb NOT NULL,
    kind text NOT NULL,
    queue text NOT NULL,
    priority smallint NOT NULL,
    max_attempts smallint NOT NULL,
    scheduled_at timestamptz NOT NULL,
    attempted_at timestamptz
);
