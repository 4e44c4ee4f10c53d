-- compatible from: 1
-- statement by statement

-- Each index ends in the order of a list: when an open run was created, and when any other ended. Package search spells
-- the expressions and predicates as they are here. No other query does, so no plan made on an empty table takes one by mistake.
-- None has a column that a signal changes, so such an update still writes no index.

-- It takes the place of run_open, and leaves out the running, which are few. So a run's ending adds an entry, and each claim saves one.
CREATE INDEX CONCURRENTLY IF NOT EXISTS run_by_kind ON durable.run
(status, workflow, queue, version, (CASE WHEN status = ANY ('{completed,failed,cancelled}') THEN updated_at ELSE created_at END), id)
INCLUDE (created_at, updated_at) WHERE (status = 'running') IS FALSE;

DROP INDEX CONCURRENTLY IF EXISTS durable.run_open;

CREATE INDEX CONCURRENTLY IF NOT EXISTS run_by_key ON durable.run
(key, status, (CASE WHEN status = ANY ('{completed,failed,cancelled}') THEN updated_at ELSE created_at END), id)
WHERE key <> '' AND (status = 'running') IS FALSE;

CREATE INDEX CONCURRENTLY IF NOT EXISTS run_by_error ON durable.run
(durable.error_code(error), status, (CASE WHEN status = ANY ('{completed,failed,cancelled}') THEN updated_at ELSE created_at END), id)
WHERE error <> '';

-- A run that ended soon after it began is found by the time of its start through run_by_status. The others are here, by how long they took.
CREATE INDEX CONCURRENTLY IF NOT EXISTS run_by_length ON durable.run
(status, width_bucket(updated_at - created_at, '{0,5s,20s,80s,320s,1280s,5120s,20480s,81920s,327680s,1310720s,5242880s,20971520s}'::interval[]),
    (CASE WHEN status = ANY ('{completed,failed,cancelled}') THEN updated_at ELSE created_at END), id)
INCLUDE (created_at, updated_at) WHERE status = ANY ('{completed,failed,cancelled}') AND updated_at - created_at NOT BETWEEN '0' AND '4.999999s';

INSERT INTO durable.label SELECT wanted.* FROM durable.run, durable.labels_of(id, status, created_at, updated_at, labels, detail) AS wanted
WHERE labels <> '' OR strpos(detail, '"label_changes":') > 0 ON CONFLICT DO NOTHING;

-- These are of the runs that changed while the statement above was at work.
DELETE FROM durable.label WHERE ctid = ANY (ARRAY(
    SELECT label.ctid FROM durable.label LEFT JOIN durable.run ON run.id = label.run_id WHERE NOT EXISTS (
        SELECT FROM durable.labels_of(id, status, created_at, updated_at, labels, detail) AS wanted
        WHERE (wanted.term, wanted.state, wanted.listed_at) = (label.term, label.state, label.listed_at))));

ANALYZE durable.label;
