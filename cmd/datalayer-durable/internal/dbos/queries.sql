-- DBOS keeps its tables in the database that it is given, or in a sibling named after it.
-- name: FindDBOS :one
SELECT (to_regclass('dbos.workflow_status') IS NOT NULL)::boolean AS here, current_database()::text AS database,
    coalesce((SELECT datname FROM pg_catalog.pg_database WHERE datname = (current_database() || '_dbos_sys')::name
        AND datname <> current_database()), '')::text AS sibling;

-- name: OpenDBOSRuns :one
SELECT count(*) FROM dbos.workflow_status WHERE status IN ('PENDING', 'ENQUEUED', 'DELAYED', 'SUSPENDED');

-- Newer versions of DBOS keep inputs in a table of their own.
-- name: FindDBOSTables :one
SELECT (to_regclass('dbos.workflow_input') IS NOT NULL)::boolean AS inputs, (to_regclass('dbos.notifications') IS NOT NULL)::boolean AS notifications;

-- It leaves out the runs that the Python service is known to start for itself, whose arguments no caller sends.
-- name: LatestDBOSRuns :many
SELECT workflow_uuid AS uid, coalesce(CASE WHEN octet_length(inputs) <= 1048576 THEN inputs END, '')::text AS inputs
FROM dbos.workflow_status WHERE name = $1 AND workflow_uuid !~ '(:compute|:attempt-[0-9]+)$|^orchestration-worker:'
ORDER BY created_at DESC LIMIT 200;

-- name: LatestDBOSWorkflows :many
SELECT coalesce(name, '')::text AS name, count(*) AS runs
FROM (SELECT name FROM dbos.workflow_status ORDER BY created_at DESC LIMIT 10000) latest GROUP BY 1;

-- name: DBOSInputs :one
SELECT coalesce(max(inputs), '')::text FROM dbos.workflow_input WHERE workflow_uuid = $1 AND octet_length(inputs) <= 1048576;

-- name: LatestDBOSSignals :many
SELECT coalesce(n.topic, '')::text AS topic, coalesce(CASE WHEN octet_length(n.message) <= 1048576 THEN n.message END, '')::text AS message
FROM dbos.notifications n JOIN dbos.workflow_status w ON w.workflow_uuid = n.destination_uuid
WHERE w.name = $1 ORDER BY n.created_at_epoch_ms DESC LIMIT 200;
