-- name: DueRuns :many
SELECT id FROM durable.run WHERE least(wake_at, deadline) <= now() ORDER BY least(wake_at, deadline) LIMIT @at_most::integer;

-- name: NextDue :one
SELECT now()::timestamptz AS now,
    (SELECT least(wake_at, deadline) FROM durable.run WHERE least(wake_at, deadline) > now()
        ORDER BY least(wake_at, deadline) LIMIT 1)::timestamptz AS run,
    (SELECT due_at FROM durable.schedule ORDER BY due_at LIMIT 1)::timestamptz AS schedule;

-- name: CascadingRuns :many
SELECT * FROM durable.run_state WHERE cascading LIMIT @at_most::integer;

-- name: RunsWithChores :many
SELECT run.* FROM (SELECT run_id FROM durable.chore LIMIT @at_most::integer) AS chore,
LATERAL (SELECT * FROM durable.run_state WHERE run_state.id = chore.run_id OFFSET 0) AS run;

-- name: AddChores :exec
INSERT INTO durable.chore (run_id) SELECT unnest(@run_ids::uuid[]) ON CONFLICT DO NOTHING;

-- name: RemoveChores :exec
DELETE FROM durable.chore WHERE run_id = ANY(@run_ids::uuid[]);

-- A parent whose uid has been started again has a suffix, which its children lack.
-- name: ChildrenToCancel :many
SELECT child.id FROM durable.run AS child
WHERE child.parent_uid = (SELECT replace(parent.uid, '~' || parent.id::text, '') FROM durable.run AS parent WHERE parent.id = @parent_id::uuid) AND child.parent_uid <> ''
    AND child.parent_id = @parent_id::uuid AND child.id > @after::uuid
    AND child.status NOT IN ('completed', 'failed', 'cancelled')
    AND NOT child.spared
ORDER BY child.parent_uid, child.id LIMIT @at_most::integer;

-- The detail is searched as text, since jsonb refuses some of what it may hold.
-- name: ChildrenToEnd :many
SELECT child.id FROM durable.run AS child
WHERE child.parent_uid = (SELECT replace(parent.uid, '~' || parent.id::text, '') FROM durable.run AS parent WHERE parent.id = @parent_id::uuid) AND child.parent_uid <> ''
    AND child.parent_id = @parent_id::uuid AND child.id > @after::uuid
    AND child.status NOT IN ('completed', 'failed', 'cancelled')
    AND strpos(child.detail, '"on_parent_end":') > 0
ORDER BY child.parent_uid, child.id LIMIT @at_most::integer;

-- name: OwnedRuns :many
SELECT * FROM durable.run_state WHERE status = 'running' AND executor = @executor;

-- name: OrphanedRuns :many
SELECT * FROM durable.run_state
WHERE status = 'running' AND executor NOT IN (SELECT beat.id FROM durable.datalayer_durable_heartbeat AS beat)
LIMIT @at_most::integer;

-- name: StalledRuns :many
SELECT * FROM durable.run_state WHERE status = 'stalled' AND (updated_at, id) > (@after_time::timestamptz, @after_id::uuid)
ORDER BY updated_at, id LIMIT @at_most::integer;

-- The recursion visits one index entry for each lane that has queued runs.
-- name: LanesWithRuns :many
WITH RECURSIVE lanes (route, queue) AS (
    (SELECT first.route, first.queue FROM durable.run AS first WHERE first.route <> '' ORDER BY first.route, first.queue LIMIT 1)
    UNION ALL
    SELECT head.route, head.queue FROM lanes, LATERAL (
        SELECT next.route, next.queue FROM durable.run AS next WHERE next.route <> '' AND (next.route, next.queue) > (lanes.route, lanes.queue)
        ORDER BY next.route, next.queue LIMIT 1) AS head
)
SELECT lanes.queue::text AS queue, lanes.route::text AS route FROM lanes;

-- name: RunsOnLanes :many
SELECT head.id FROM (SELECT unnest(@queues::text[]) AS queue, unnest(@routes::text[]) AS route) AS lane, LATERAL (
    SELECT run.id FROM durable.run WHERE run.route <> '' AND run.route = lane.route AND run.queue = lane.queue
    ORDER BY run.updated_at LIMIT @at_most::integer
) AS head LIMIT @at_most::integer;

-- name: QueuesWithCandidates :many
SELECT name FROM durable.queue WHERE EXISTS (SELECT FROM durable.candidate WHERE NOT candidate.behind AND candidate.queue = queue.name OFFSET 0);

-- The recursion visits one index entry for each queue whose runs wait for admission.
-- name: RunsToAdmitWithoutLimits :many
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

-- It deletes some that are older than an age, and those that are named and have not changed since they were read.
-- name: PurgeRuns :execrows
WITH doomed AS (
    SELECT ARRAY(
        SELECT old.id FROM durable.run AS old
        WHERE old.status IN ('completed', 'failed', 'cancelled') AND old.updated_at < now() - @age::interval AND NOT old.cascading
            AND NOT EXISTS (SELECT FROM durable.chore WHERE chore.run_id = old.id OFFSET 0)
        LIMIT @at_most::integer FOR UPDATE SKIP LOCKED
    ) || ARRAY(
        SELECT named.id FROM durable.run AS named
        WHERE named.id = ANY(@ids::uuid[]) AND named.updated_at = (@ended_ats::timestamptz[])[array_position(@ids::uuid[], named.id)]
            AND named.status || '' IN ('completed', 'failed', 'cancelled') AND NOT named.cascading
            AND NOT EXISTS (SELECT FROM durable.chore WHERE chore.run_id = named.id OFFSET 0)
        FOR UPDATE SKIP LOCKED
    ) AS ids
), records AS (
    DELETE FROM durable.journal WHERE journal.run_id = ANY((SELECT ids FROM doomed)::uuid[])
), messages AS (
    DELETE FROM durable.message WHERE message.run_id = ANY((SELECT ids FROM doomed)::uuid[])
), posts AS (
    DELETE FROM durable.post WHERE post.run_id = ANY((SELECT ids FROM doomed)::uuid[])
)
DELETE FROM durable.run WHERE run.id = ANY((SELECT ids FROM doomed)::uuid[]);
