-- compatible from: 1

-- A run's place in the line for a lock, a turn or a rate.
CREATE TABLE durable.ticket (
    run_id uuid NOT NULL,
    seq bigint NOT NULL GENERATED ALWAYS AS IDENTITY,
    period_ns bigint NOT NULL,
    until timestamptz,
    size integer NOT NULL,
    held boolean NOT NULL,
    line text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    overlap text NOT NULL,
    -- Made from the run, the line and the owner, which together may be too long for an index.
    id uuid PRIMARY KEY
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

CREATE INDEX ticket_in_line ON durable.ticket (line, held, seq);
CREATE INDEX ticket_impatient ON durable.ticket (line, seq) WHERE overlap <> '' AND NOT held;

-- The lines to look at. Each change adds a row of its own, so that no writer waits for another.
CREATE TABLE durable.nudge (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due_at timestamptz NOT NULL,
    line text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

CREATE INDEX nudge_due ON durable.nudge (due_at);
CREATE INDEX nudge_by_line ON durable.nudge (line);

CALL durable.share_rights('durable.ticket');
CALL durable.share_rights('durable.nudge');
