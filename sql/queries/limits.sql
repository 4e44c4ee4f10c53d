-- name: LockQueue :many
SELECT limits, recent FROM durable.queue WHERE name = @name FOR UPDATE SKIP LOCKED;

-- name: SaveQueue :exec
UPDATE durable.queue SET recent = @recent WHERE name = @name;

-- name: RunningByKey :many
SELECT key, count(*) AS runs FROM durable.run WHERE status = 'running' AND queue = @queue GROUP BY key;

-- name: AwaitQueue :exec
SELECT FROM durable.queue WHERE name = @name FOR UPDATE;

-- Until a backlog has been analysed, the planner takes it for one row, and would as soon sort it all as read its front.
-- name: AllowSorts :exec
SELECT set_config('enable_sort', sqlc.arg(allowed)::boolean::text, true);

-- Of the first candidates on each route, this removes those whose runs no longer wait, and moves their lines up.
-- Unless per_key is 0, it also puts behind those that have so many of their key ahead. It needs the queue's lock.
-- name: TidyCandidates :exec
WITH front AS MATERIALIZED (
    SELECT first.* FROM (SELECT unnest(@routes::text[]) AS route) AS lane, (VALUES (false), (true)) AS class (begun), LATERAL (
        SELECT * FROM durable.candidate_state AS next
        WHERE NOT next.behind AND next.queue = @queue::text AND next.route = lane.route AND next.begun = class.begun
        ORDER BY next.rank, next.queued_at, next.run_id LIMIT @depth::integer
    ) AS first
), removed AS (
    DELETE FROM durable.candidate WHERE candidate.ctid = ANY(ARRAY(SELECT front.address FROM front WHERE NOT front.waiting))
), put_behind AS (
    UPDATE durable.candidate SET behind = true WHERE candidate.ctid = ANY(ARRAY(
        SELECT lined.address FROM (
            SELECT front.address,
                row_number() OVER (PARTITION BY front.route, front.begun, front.key ORDER BY front.rank, front.queued_at, front.run_id, front.id) AS place
            FROM front WHERE front.waiting AND front.key <> '' AND @per_key::integer > 0
        ) AS lined WHERE lined.place > @per_key::integer))
)
UPDATE durable.candidate SET behind = false WHERE candidate.ctid = ANY(ARRAY(
    SELECT head.address FROM (
        SELECT front.route, front.begun, front.key, count(*) AS gone FROM front WHERE NOT front.waiting AND front.key <> ''
        GROUP BY front.route, front.begun, front.key
    ) AS line, LATERAL (
        SELECT next.address, next.behind FROM durable.candidate_state AS next
        WHERE next.queue = @queue::text AND next.route = line.route AND next.begun = line.begun AND next.key = line.key
        ORDER BY next.rank, next.queued_at, next.run_id, next.id LIMIT line.gone * (1 + @growth::integer) + @wanted::integer
    ) AS head WHERE head.behind));

-- The first candidates on each route. Unread rows mark where the reading of a route stopped, and where a line goes on behind.
-- name: Candidates :many
WITH front AS MATERIALIZED (
    SELECT first.* FROM (SELECT unnest(@routes::text[]) AS route) AS lane, (VALUES (false), (true)) AS class (begun), LATERAL (
        SELECT limited.*, row_number() OVER (ORDER BY limited.rank, limited.queued_at, limited.run_id) AS place FROM (
            SELECT * FROM durable.candidate_state AS next
            WHERE NOT next.behind AND next.queue = @queue::text AND next.route = lane.route AND next.begun = class.begun
            ORDER BY next.rank, next.queued_at, next.run_id LIMIT @depth::integer
        ) AS limited
    ) AS first
)
SELECT front.run_id::uuid AS run_id, front.key::text AS key, front.rank::smallint AS rank, front.queued_at::timestamptz AS queued_at,
    front.begun::boolean AS begun, false AS unread
FROM front WHERE front.waiting
UNION ALL
SELECT front.run_id, '', front.rank, front.queued_at, front.begun, true FROM front WHERE front.place = @depth::integer
UNION ALL
SELECT follower.run_id, front.key, follower.rank, follower.queued_at, front.begun, true FROM front, LATERAL (
    SELECT next.run_id, next.rank, next.queued_at, next.behind FROM durable.candidate AS next
    WHERE next.queue = @queue::text AND next.route = front.route AND next.begun = front.begun AND next.key = front.key
        AND (next.rank, next.queued_at, next.run_id, next.id) > (front.rank, front.queued_at, front.run_id, front.id)
    ORDER BY next.rank, next.queued_at, next.run_id, next.id LIMIT 1
) AS follower WHERE front.key <> '' AND follower.behind;

-- The lanes that have candidates, though none of their runs waits. The recursion visits one index entry for each lane.
-- A plan made on an empty table visits them all, so each call makes its own, which PostgreSQL does only for a query with a parameter.
-- name: SpentLanes :many
WITH RECURSIVE lanes (queue, route) AS (
    (SELECT first.queue, first.route FROM durable.candidate AS first ORDER BY first.queue, first.route LIMIT 1)
    UNION ALL
    SELECT following.queue, following.route FROM lanes, LATERAL (
        SELECT next.queue, next.route FROM durable.candidate AS next
        WHERE (next.queue, next.route, next.begun) > (lanes.queue, lanes.route, true) ORDER BY next.queue, next.route LIMIT 1
    ) AS following
)
SELECT lanes.queue::text AS queue, lanes.route::text AS route FROM lanes
WHERE NOT EXISTS (SELECT FROM durable.run WHERE run.route <> '' AND run.route = lanes.route AND run.queue = lanes.queue OFFSET 0)
    OR NOT EXISTS (SELECT FROM durable.run WHERE run.held AND run.queue = lanes.queue OFFSET 0)
LIMIT @at_most::integer;
