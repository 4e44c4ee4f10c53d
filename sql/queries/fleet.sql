-- name: Beat :exec
INSERT INTO durable.datalayer_durable_heartbeat (id, name, version, build, signals, declared, limits, queues, workflows, draining, dead_after, started_at, last_seen)
VALUES (@id, @name, @version, @build, @signals, @declared, @limits, @queues, @workflows, @draining, @dead_after, now(), now())
ON CONFLICT (id) DO UPDATE SET last_seen = now(), draining = datalayer_durable_heartbeat.draining OR excluded.draining;

-- name: Leave :exec
DELETE FROM durable.datalayer_durable_heartbeat WHERE id = @id;

-- name: RemoveSilent :many
DELETE FROM durable.datalayer_durable_heartbeat
WHERE id IN (SELECT silent.id FROM durable.datalayer_durable_heartbeat AS silent
    WHERE silent.last_seen + silent.dead_after < now() FOR UPDATE SKIP LOCKED)
RETURNING name;

-- name: ExecutorIDs :many
SELECT id FROM durable.datalayer_durable_heartbeat;

-- name: MayEndSessions :one
SELECT has_function_privilege(session_user, 'pg_catalog.pg_terminate_backend(integer, bigint)', 'EXECUTE')::boolean;

-- Sessions belong to the role that logged in. One that it has switched to can neither see nor end them.
-- name: ActAsLogin :exec
SELECT set_config('role', 'none', true);

-- A worker that froze or was cut off halfway through sending a batch is not idle, so no timeout frees its locks.
-- name: EndDeadTransactions :exec
SELECT pg_terminate_backend(activity.pid) FROM pg_catalog.pg_stat_activity AS activity
WHERE activity.datname = current_database() AND activity.usename = session_user AND activity.backend_xid IS NOT NULL
    AND activity.xact_start < now() - @patience::interval
    AND starts_with(activity.application_name, @name_prefix::text)
    AND activity.application_name NOT IN (SELECT @name_prefix::text || unnest(@alive::text[]));

-- name: Executors :many
SELECT id, name, version, build, signals, limits, queues, workflows, draining, dead_after, started_at, last_seen, (last_seen + dead_after < now())::boolean AS silent
FROM durable.datalayer_durable_heartbeat ORDER BY started_at, id;

-- name: Declarations :many
SELECT declared FROM durable.datalayer_durable_heartbeat WHERE last_seen + dead_after >= now() GROUP BY declared ORDER BY max(started_at) DESC;

-- name: LimitedQueues :many
SELECT name, limits FROM durable.queue;

-- A queue without limits has no row to lock.
-- name: LockLimits :exec
SELECT pg_advisory_xact_lock(hashtextextended(@lock_name::text, 0));

-- Empty limits remove the queue's row.
-- name: SetLimits :one
WITH fleet AS (
    SELECT NOT EXISTS (SELECT FROM durable.datalayer_durable_heartbeat AS beat
        WHERE @name::text = ANY(beat.queues) AND array_position(@executors::text[], beat.id) IS NULL) AS known
), removed AS (
    DELETE FROM durable.queue WHERE queue.name = @name::text AND @limits::text = '' AND (SELECT known FROM fleet)
), stored AS (
    INSERT INTO durable.queue (name, limits) SELECT @name::text, @limits::text FROM fleet WHERE known AND @limits::text <> ''
    ON CONFLICT (name) DO UPDATE SET limits = excluded.limits
)
SELECT known::boolean FROM fleet;
