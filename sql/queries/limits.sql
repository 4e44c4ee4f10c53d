-- name: LockQueue :many
SELECT limits, recent FROM durable.queue WHERE name = @name FOR UPDATE SKIP LOCKED;

-- name: SaveQueue :exec
UPDATE durable.queue SET recent = @recent WHERE name = @name;

-- name: RunningByKey :many
SELECT key, count(*) AS runs FROM durable.run WHERE status = 'running' AND queue = @queue GROUP BY key;

-- name: RunsToAdmit :many
SELECT id, key, priority, queued_at FROM durable.run
WHERE held AND queue = @queue AND (epoch > 0) = @begun::boolean AND array_position(@routes::text[], route) IS NOT NULL
ORDER BY priority DESC, queued_at, id LIMIT @room::integer;

-- The recursion visits one index entry for each key, however many runs the key holds.
-- name: RunsToAdmitByKey :many
WITH RECURSIVE keys (key, position) AS (
    (SELECT first.key, 1 FROM durable.run AS first
        WHERE first.held AND first.queue = @queue AND (first.epoch > 0) = @begun::boolean AND first.key >= @from_key::text
        ORDER BY first.key LIMIT 1)
    UNION ALL
    SELECT (SELECT next.key FROM durable.run AS next
        WHERE next.held AND next.queue = @queue AND (next.epoch > 0) = @begun::boolean AND next.key > keys.key
        ORDER BY next.key LIMIT 1), keys.position + 1
    FROM keys WHERE keys.key IS NOT NULL AND keys.position < @key_count::integer
)
SELECT head.id, head.key, head.priority, head.queued_at
FROM keys, LATERAL (
    SELECT run.id, run.key, run.priority, run.queued_at FROM durable.run
    WHERE run.held AND run.queue = @queue AND (run.epoch > 0) = @begun::boolean AND run.key >= keys.key AND run.key <= keys.key
        AND array_position(@routes::text[], run.route) IS NOT NULL
    ORDER BY run.key, run.priority DESC, run.queued_at, run.id
    LIMIT CASE WHEN keys.key = '' THEN @room::integer ELSE @per_key::integer END
) AS head;
