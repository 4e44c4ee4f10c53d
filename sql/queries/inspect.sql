-- A value that is too large becomes a store.LeftOut.
-- name: LatestRecords :many
SELECT run_id, at, took_ns, seq, occurrence, message, branch, kind, name, phase,
    (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '#' || octet_length(value) END)::text AS value, error
FROM durable.journal WHERE run_id = @run_id AND seq < @before::integer ORDER BY seq DESC LIMIT @at_most::integer;

-- name: LatestSignals :many
SELECT at, seq, topic, sent_by, (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '#' || octet_length(value) END)::text AS value,
    (seq IN (SELECT journal.message FROM durable.journal WHERE journal.run_id = @run_id AND journal.message <> 0
        GROUP BY journal.message HAVING sum(CASE journal.phase WHEN 'void' THEN -1 ELSE 1 END) > 0))::boolean AS taken
FROM durable.message WHERE message.run_id = @run_id AND NOT spent AND (starts_with(topic, @signal_prefix::text) OR starts_with(topic, @update_prefix::text))
ORDER BY seq DESC LIMIT @at_most::integer;

-- name: PublicationsAfter :many
SELECT page.position, page.value, page.at FROM (
    SELECT position, value, at, sum(octet_length(value)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - octet_length(value) AS bytes_before FROM durable.post
    WHERE run_id = @run_id AND kind = @kind AND name = @name AND position > @after::bigint
    ORDER BY position LIMIT @at_most::integer
) AS page WHERE page.bytes_before < @page_bytes::integer ORDER BY page.position;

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
