-- A job is inserted here and not through River's client, which would date it by the process's clock.
-- It takes the id that its run was given. A start that is repeated finds its job there already.
-- name: InsertJobs :exec
INSERT INTO durable.river_job (id, args, kind, queue, priority, max_attempts, scheduled_at)
SELECT job_id, jsonb_build_object('run', id), route, queue, 3 - priority, 1, queued_at
FROM durable.run WHERE run.id = ANY(@run_ids::uuid[]) AND job_id IS NOT NULL
ON CONFLICT (id) DO NOTHING;

-- name: DeleteJobs :exec
DELETE FROM durable.river_job WHERE id = ANY(@ids::bigint[]);

-- A claim deletes its job, so one that stays fetched has lost its worker or its fetch's reply.
-- name: RunsWithStaleJobs :many
WITH stale AS (
    SELECT job.id, (SELECT run.id FROM durable.run WHERE run.id = (job.args ->> 'run')::uuid AND run.job_id = job.id) AS run_id
    FROM durable.river_job AS job
    WHERE job.state IN ('running', 'completed', 'cancelled', 'discarded', 'retryable', 'scheduled')
        AND job.attempted_at < now() - @patience::interval
        -- An application's own River may share the table. Our kinds are routes.
        AND job.kind ~ '^(any|pinned):[0-9a-f]{16}$'
    LIMIT @at_most::integer
), unwanted AS (
    DELETE FROM durable.river_job WHERE river_job.id = ANY(ARRAY(SELECT stale.id FROM stale WHERE stale.run_id IS NULL))
)
SELECT stale.run_id::uuid FROM stale WHERE stale.run_id IS NOT NULL;

-- A run that has lost its job, say to a restore, soon reaches the head of its lane.
-- name: RunsWithoutJobs :many
SELECT head.id FROM (SELECT unnest(@queues::text[]) AS queue, unnest(@routes::text[]) AS route) AS lane, LATERAL (
    SELECT run.id, run.job_id FROM durable.run
    WHERE run.route <> '' AND run.route = lane.route AND run.queue = lane.queue AND run.updated_at < now() - @patience::interval
    ORDER BY run.updated_at LIMIT 100
) AS head
WHERE head.job_id IS NOT NULL AND NOT EXISTS (SELECT FROM durable.river_job AS job WHERE job.id = head.job_id OFFSET 0);

-- River's fetch walks past every deleted job that an old snapshot keeps vacuum from removing, and only
-- TRUNCATE is rid of those. This must run in READ COMMITTED, to see every job once it has the lock.
-- name: CompactJobs :exec
DO $$
DECLARE
    size bigint := pg_relation_size('durable.river_job');
    live durable.river_job[];
BEGIN
    IF size < 8000000 OR NOT has_table_privilege('durable.river_job', 'TRUNCATE') THEN
        RETURN;
    END IF;
    -- A standby replays the lock, and ends any dump or query that holds the table there. We can't see those,
    -- but feedback is how a standby asks that they be left to finish.
    IF EXISTS (SELECT FROM pg_catalog.pg_stat_replication WHERE backend_xmin IS NOT NULL)
        OR EXISTS (SELECT FROM pg_catalog.pg_replication_slots AS slot WHERE slot.slot_type = 'physical' AND slot.xmin IS NOT NULL) THEN
        RETURN;
    END IF;
    -- Everything waits while the live jobs are copied, so there must be few, and far more dead ones.
    IF (SELECT count(*) FROM (SELECT FROM durable.river_job LIMIT 20000) AS jobs) >= least(20000, size / 2000) THEN
        RETURN;
    END IF;
    -- Our River elects no leader, so a leader, like a job of another kind, shows that an application shares the table.
    IF EXISTS (SELECT FROM durable.river_leader) OR EXISTS (SELECT FROM durable.river_job WHERE kind !~ '^(any|pinned):[0-9a-f]{16}$') THEN
        RETURN;
    END IF;
    PERFORM set_config('lock_timeout', '10ms', true);
    LOCK TABLE durable.river_job IN ACCESS EXCLUSIVE MODE;
    live := ARRAY(SELECT job FROM durable.river_job AS job);
    TRUNCATE durable.river_job;
    INSERT INTO durable.river_job SELECT * FROM unnest(live);
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END
$$;
