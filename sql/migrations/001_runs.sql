-- compatible from: 1

-- Payloads are text because jsonb refuses NUL and rewrites numbers. There are no foreign keys:
-- every write holds its run's lock, and retention deletes a run's rows together.

CREATE TABLE durable.run (
    id uuid PRIMARY KEY,
    epoch bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    -- Its place in the queue.
    queued_at timestamptz NOT NULL DEFAULT now(),
    wake_at timestamptz,
    deadline timestamptz,
    job_id bigint,
    inbox integer NOT NULL,
    priority smallint NOT NULL,
    held boolean NOT NULL,
    cascading boolean NOT NULL DEFAULT false,
    -- Set while a cancel or a pause asks the owner to look before its next step.
    flagged boolean NOT NULL DEFAULT false,
    -- Set if a parent's cancel has nothing to do here.
    spared boolean NOT NULL,
    parent_id uuid,
    uid text COLLATE "C" NOT NULL UNIQUE,
    status text COLLATE "C" NOT NULL,
    workflow text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    route text COLLATE "C" NOT NULL,
    executor text COLLATE "C" NOT NULL,
    version text COLLATE "C" NOT NULL,
    parent_uid text COLLATE "C" NOT NULL,
    started_by text NOT NULL,
    labels text NOT NULL,
    detail text NOT NULL,
    input text NOT NULL,
    result text NOT NULL DEFAULT '',
    error text NOT NULL DEFAULT ''
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX run_by_status ON durable.run (status, updated_at, id);
CREATE INDEX run_open ON durable.run (status, created_at, id) WHERE status IN ('queued', 'running', 'waiting');
CREATE INDEX run_queued ON durable.run (route, queue, updated_at) WHERE route <> '';
CREATE INDEX run_due ON durable.run (least(wake_at, deadline)) WHERE least(wake_at, deadline) IS NOT NULL;
CREATE INDEX run_children ON durable.run (parent_uid, id) WHERE parent_uid <> '';
CREATE INDEX run_cascading ON durable.run (id) WHERE cascading;
CREATE INDEX run_held ON durable.run (queue, (epoch > 0), priority DESC, queued_at, id) WHERE held;
CREATE INDEX run_held_by_key ON durable.run (queue, (epoch > 0), key, priority DESC, queued_at, id) WHERE held;

-- A run without the payloads that may be large.
CREATE VIEW durable.run_state AS
SELECT id, uid, workflow, queue, parent_id, parent_uid, priority, key, status, epoch, executor, version, route, held,
    job_id, wake_at, deadline, cascading, inbox, created_at, updated_at, queued_at, detail, started_by, labels, error
FROM durable.run;

CREATE TABLE durable.journal (
    run_id uuid NOT NULL,
    at timestamptz NOT NULL,
    took_ns bigint NOT NULL,
    seq integer NOT NULL,
    occurrence integer NOT NULL,
    message integer NOT NULL,
    branch text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    phase text NOT NULL,
    value text NOT NULL,
    error text NOT NULL,
    PRIMARY KEY (run_id, seq)
);

CREATE TABLE durable.message (
    run_id uuid NOT NULL,
    token uuid NOT NULL,
    at timestamptz NOT NULL,
    seq integer NOT NULL,
    -- A spent message belongs to an earlier round, and is kept only for its key.
    spent boolean NOT NULL DEFAULT false,
    -- Starts with run_id, so that no plan searches for it through a run's whole inbox.
    key text COLLATE "C" NOT NULL UNIQUE,
    topic text NOT NULL,
    sent_by text NOT NULL,
    value text NOT NULL,
    error text NOT NULL,
    PRIMARY KEY (run_id, spent, seq)
);

CREATE TABLE durable.post (
    run_id uuid NOT NULL,
    at timestamptz NOT NULL,
    position bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (run_id, kind, name, position)
);

CREATE TABLE durable.datalayer_durable_heartbeat (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    version text NOT NULL,
    queues text[] NOT NULL,
    workflows text[] NOT NULL,
    draining boolean NOT NULL,
    dead_after interval NOT NULL,
    started_at timestamptz NOT NULL,
    last_seen timestamptz NOT NULL
);

-- Only queues that have limits.
CREATE TABLE durable.queue (
    name text COLLATE "C" PRIMARY KEY,
    limits text NOT NULL,
    recent text NOT NULL DEFAULT ''
);

CREATE TABLE durable.schedule (
    name text COLLATE "C" PRIMARY KEY,
    due_at timestamptz NOT NULL,
    definition text NOT NULL
);

CREATE INDEX schedule_due ON durable.schedule (due_at);

-- Jobs are only ever fetched in order or found by id, and live for milliseconds.
DROP INDEX IF EXISTS durable.river_job_args_index, durable.river_job_metadata_index, durable.river_job_kind;
ALTER TABLE durable.river_job SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
