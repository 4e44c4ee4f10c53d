-- A job is inserted here and not through River's client, which would date it by the process's clock.
-- It takes the id that its run was given. A start that is repeated finds its job there already.
-- name: InsertJobs :exec
INSERT INTO durable.river_job (id, args, kind, queue, priority, max_attempts, scheduled_at)
SELECT job_id, jsonb_build_object('run', id), route, queue, 3 - priority, 1, queued_at
FROM durable.run WHERE run.id = ANY(@run_ids::uuid[]) AND job_id IS NOT NULL
ON CONFLICT (id) DO NOTHING;

-- The first jobs of a queue, on some routes. The recursion visits one index entry for each route that has any.
-- The best of all those routes are locked. If other workers hold some of them, later ones make up the number.
-- name: FetchJobs :many
WITH RECURSIVE heads (kind, priority, scheduled_at) AS (
    (SELECT first.kind, first.priority, first.scheduled_at FROM durable.river_job AS first WHERE first.state = 'available' AND first.queue = @queue::text
        ORDER BY first.kind, first.priority, first.scheduled_at LIMIT 1)
    UNION ALL
    SELECT head.kind, head.priority, head.scheduled_at FROM heads, LATERAL (
        SELECT next.kind, next.priority, next.scheduled_at FROM durable.river_job AS next
        WHERE next.state = 'available' AND next.queue = @queue::text AND next.kind > heads.kind
        ORDER BY next.kind, next.priority, next.scheduled_at LIMIT 1) AS head
), served AS MATERIALIZED (
    SELECT heads.kind FROM heads WHERE heads.kind = ANY(@routes::text[]) ORDER BY heads.priority, heads.scheduled_at
), best AS MATERIALIZED (
    -- Only our own index has the order of these ranges, so no plan takes River's.
    SELECT front.address FROM (SELECT served.kind FROM served LIMIT @at_most::integer) AS lane, LATERAL (
        SELECT job.ctid::tid AS address, job.priority, job.scheduled_at, job.id FROM durable.river_job AS job
        WHERE job.state = 'available' AND job.queue = @queue::text AND job.kind >= lane.kind AND job.kind <= lane.kind
        ORDER BY job.kind, job.priority, job.scheduled_at, job.id LIMIT @at_most::integer) AS front
    ORDER BY front.priority, front.scheduled_at, front.id LIMIT @at_most::integer
), locked AS MATERIALIZED (
    SELECT job.ctid::tid AS address FROM durable.river_job AS job
    WHERE job.ctid = ANY(ARRAY(SELECT best.address FROM best)) AND (job.state = 'available') IS TRUE FOR UPDATE SKIP LOCKED
), later AS MATERIALIZED (
    SELECT more.address FROM served, LATERAL (
        SELECT job.ctid::tid AS address FROM durable.river_job AS job
        WHERE job.state = 'available' AND job.queue = @queue::text AND job.kind >= served.kind AND job.kind <= served.kind
            AND job.ctid <> ALL(ARRAY(SELECT best.address FROM best))
        ORDER BY job.kind, job.priority, job.scheduled_at, job.id LIMIT @at_most::integer FOR UPDATE SKIP LOCKED) AS more
    LIMIT (SELECT count(*) FROM best) - (SELECT count(*) FROM locked)
)
UPDATE durable.river_job SET state = 'running', attempted_at = now()
WHERE river_job.ctid = ANY(ARRAY(SELECT locked.address FROM locked UNION ALL SELECT later.address FROM later))
RETURNING id, args, kind, scheduled_at, attempted_at;

-- name: LanesWithJobs :many
WITH RECURSIVE lanes (queue, kind) AS (
    (SELECT first.queue, first.kind FROM durable.river_job AS first WHERE first.state = 'available' ORDER BY first.queue, first.kind LIMIT 1)
    UNION ALL
    SELECT head.queue, head.kind FROM lanes, LATERAL (
        SELECT next.queue, next.kind FROM durable.river_job AS next WHERE next.state = 'available' AND (next.queue, next.kind) > (lanes.queue, lanes.kind)
        ORDER BY next.queue, next.kind LIMIT 1) AS head
)
SELECT lanes.queue::text AS queue, lanes.kind::text AS route FROM lanes;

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
