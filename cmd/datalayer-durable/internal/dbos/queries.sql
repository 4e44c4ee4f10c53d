-- DBOS keeps its tables in the database that it is given, or in a sibling named after it.
-- name: FindDBOS :one
SELECT (to_regclass('dbos.workflow_status') IS NOT NULL)::boolean AS here, current_database()::text AS database,
    coalesce((SELECT datname FROM pg_catalog.pg_database WHERE datname = (current_database() || '_dbos_sys')::name
        AND datname <> current_database()), '')::text AS sibling;

-- name: OpenDBOSRuns :one
SELECT count(*) FROM dbos.workflow_status WHERE status IN ('PENDING', 'ENQUEUED', 'DELAYED', 'SUSPENDED');
