-- The filter is a durabletype.Filter as JSON. Each call has a plan of its own, in which its fields are constants,
-- and so is the order, which leaves one half of the union.
-- name: ListRuns :many
WITH matching AS NOT MATERIALIZED (
    SELECT * FROM durable.run_state AS run
    WHERE (@filter::jsonb ->> 'UID' = '' OR run.uid = @filter::jsonb ->> 'UID')
        AND (@filter::jsonb ->> 'UIDPrefix' = '' OR starts_with(run.uid, @filter::jsonb ->> 'UIDPrefix'))
        AND (@filter::jsonb ->> 'Workflow' = '' OR run.workflow = @filter::jsonb ->> 'Workflow')
        AND (@filter::jsonb ->> 'Queue' = '' OR run.queue = @filter::jsonb ->> 'Queue')
        AND (@filter::jsonb ->> 'ParentUID' = '' OR run.parent_uid = @filter::jsonb ->> 'ParentUID')
)
(SELECT oldest.* FROM (SELECT unnest(@statuses::text[]) AS status) AS wanted, LATERAL (
    (SELECT * FROM matching
    WHERE matching.status = wanted.status AND matching.status IN ('queued', 'running', 'waiting')
        AND (matching.created_at, matching.id) > (@after_time::timestamptz, @after_id::uuid)
    ORDER BY matching.created_at, matching.id LIMIT @at_most::integer)
    UNION ALL
    -- The index of open runs leaves out the stalled, which are few, and are sorted here.
    (SELECT * FROM matching
    WHERE wanted.status = 'stalled' AND matching.status = 'stalled'
        AND (matching.created_at, matching.id) > (@after_time::timestamptz, @after_id::uuid)
    ORDER BY matching.created_at, matching.id LIMIT @at_most::integer)
) AS oldest WHERE @oldest_first::boolean ORDER BY oldest.created_at, oldest.id LIMIT @at_most::integer)
UNION ALL
(SELECT latest.* FROM (SELECT unnest(@statuses::text[]) AS status) AS wanted, LATERAL (
    SELECT * FROM matching
    WHERE matching.status = wanted.status AND (matching.updated_at, matching.id) < (@after_time::timestamptz, @after_id::uuid)
    ORDER BY matching.updated_at DESC, matching.id DESC LIMIT @at_most::integer
) AS latest WHERE NOT @oldest_first::boolean ORDER BY latest.updated_at DESC, latest.id DESC LIMIT @at_most::integer);

-- name: LatestRecords :many
SELECT run_id, at, took_ns, seq, occurrence, message, branch, kind, name, phase,
    (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '' END)::text AS value, error
FROM durable.journal WHERE run_id = @run_id AND seq < @before::integer ORDER BY seq DESC LIMIT @at_most::integer;

-- name: LatestSignals :many
SELECT at, seq, topic, sent_by, (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '' END)::text AS value,
    (seq IN (SELECT journal.message FROM durable.journal WHERE journal.run_id = @run_id AND journal.message <> 0
        GROUP BY journal.message HAVING sum(CASE journal.phase WHEN 'void' THEN -1 ELSE 1 END) > 0))::boolean AS taken
FROM durable.message WHERE message.run_id = @run_id AND NOT spent AND (starts_with(topic, @signal_prefix::text) OR starts_with(topic, @update_prefix::text))
ORDER BY seq DESC LIMIT @at_most::integer;

-- name: PublicationsAfter :many
SELECT position, value, at FROM durable.post
WHERE run_id = @run_id AND kind = @kind AND name = @name AND position > @after::bigint
ORDER BY position LIMIT @at_most::integer;

-- It steps from one name to the next through the index, however many items each has.
-- name: PublishedNames :many
WITH RECURSIVE found AS (
    SELECT min(post.name) AS name FROM durable.post WHERE post.run_id = @run_id AND post.kind = @kind
    UNION ALL
    SELECT (SELECT min(post.name) FROM durable.post WHERE post.run_id = @run_id AND post.kind = @kind AND post.name > found.name)
    FROM found WHERE found.name IS NOT NULL
)
SELECT name::text FROM found WHERE name IS NOT NULL LIMIT @at_most::integer;

-- A route belongs to one workflow, so the index gives the counts, and one run of each route gives its name.
-- name: Backlogs :many
WITH lanes AS MATERIALIZED (
    SELECT lane.queue, lane.runs, lane.since,
        (SELECT one.workflow FROM durable.run AS one WHERE one.route <> '' AND one.route = lane.route AND one.queue = lane.queue
            ORDER BY one.updated_at LIMIT 1) AS workflow
    FROM (SELECT route, queue, count(*) AS runs, min(updated_at) AS since FROM durable.run WHERE route <> '' GROUP BY route, queue) AS lane
)
SELECT queue, workflow, sum(runs)::bigint AS runs, min(since)::timestamptz AS since, now()::timestamptz AS now
FROM lanes GROUP BY queue, workflow;

-- name: CountStalled :many
SELECT workflow, count(*) AS runs FROM durable.run WHERE status = 'stalled' GROUP BY workflow;
