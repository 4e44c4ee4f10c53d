-- name: DueRuns :many
SELECT id FROM durable.run WHERE least(wake_at, deadline) <= now() ORDER BY least(wake_at, deadline) LIMIT @at_most::integer;

-- name: NextDue :one
SELECT now()::timestamptz AS now,
    (SELECT least(wake_at, deadline) FROM durable.run WHERE least(wake_at, deadline) > now()
        ORDER BY least(wake_at, deadline) LIMIT 1)::timestamptz AS run,
    (SELECT due_at FROM durable.schedule ORDER BY due_at LIMIT 1)::timestamptz AS schedule;

-- name: CascadingRuns :many
SELECT id FROM durable.run WHERE cascading LIMIT @at_most::integer;

-- name: ChildrenToCancel :many
SELECT child.id FROM durable.run AS child
WHERE child.parent_uid = (SELECT parent.uid FROM durable.run AS parent WHERE parent.id = @parent_id::uuid) AND child.parent_uid <> ''
    AND child.parent_id = @parent_id::uuid AND child.id > @after::uuid
    AND child.status NOT IN ('completed', 'failed', 'cancelled')
    AND NOT child.spared
ORDER BY child.parent_uid, child.id LIMIT @at_most::integer;

-- name: OwnedRuns :many
SELECT * FROM durable.run_state WHERE status = 'running' AND executor = @executor;

-- name: OrphanedRuns :many
SELECT * FROM durable.run_state
WHERE status = 'running' AND executor NOT IN (SELECT beat.id FROM durable.datalayer_durable_heartbeat AS beat)
LIMIT @at_most::integer;

-- name: RunsOnUnservedLanes :many
SELECT id FROM durable.run
WHERE route <> '' AND route > @pinned_prefix::text AND queue || ' ' || route <> ALL(@lanes::text[])
LIMIT @at_most::integer;

-- The recursion visits one index entry for each queue that holds runs.
-- name: RunsHeldWithoutLimits :many
WITH RECURSIVE holding (queue) AS (
    (SELECT first.queue FROM durable.run AS first WHERE first.held ORDER BY first.queue LIMIT 1)
    UNION ALL
    SELECT (SELECT next.queue FROM durable.run AS next WHERE next.held AND next.queue > holding.queue ORDER BY next.queue LIMIT 1)
    FROM holding WHERE holding.queue IS NOT NULL
)
SELECT run.id FROM durable.run
WHERE run.held AND run.queue = (
    SELECT holding.queue FROM holding WHERE holding.queue NOT IN (SELECT limited.name FROM durable.queue AS limited) LIMIT 1)
LIMIT @at_most::integer;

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

-- name: PurgeRuns :execrows
WITH doomed AS (
    SELECT ARRAY(
        SELECT old.id FROM durable.run AS old
        WHERE old.status IN ('completed', 'failed', 'cancelled') AND old.updated_at < now() - @age::interval AND NOT old.cascading
        LIMIT @at_most::integer FOR UPDATE SKIP LOCKED
    ) AS ids
), records AS (
    DELETE FROM durable.journal WHERE journal.run_id = ANY((SELECT ids FROM doomed)::uuid[])
), messages AS (
    DELETE FROM durable.message WHERE message.run_id = ANY((SELECT ids FROM doomed)::uuid[])
), posts AS (
    DELETE FROM durable.post WHERE post.run_id = ANY((SELECT ids FROM doomed)::uuid[])
)
DELETE FROM durable.run WHERE run.id = ANY((SELECT ids FROM doomed)::uuid[]);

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
