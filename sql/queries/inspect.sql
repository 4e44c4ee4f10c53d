-- name: ListOldestFirst :many
SELECT page.* FROM (SELECT unnest(@statuses::text[]) AS status) AS wanted, LATERAL (
    SELECT * FROM durable.run_state AS run
    WHERE run.status = wanted.status AND run.status IN ('queued', 'running', 'waiting')
        AND (run.created_at, run.id) > (@after_time::timestamptz, @after_id::uuid)
        AND (@uid::text = '' OR run.uid = @uid) AND (@uid_prefix::text = '' OR starts_with(run.uid, @uid_prefix))
        AND (@workflow::text = '' OR run.workflow = @workflow) AND (@queue::text = '' OR run.queue = @queue)
        AND (@parent_uid::text = '' OR run.parent_uid = @parent_uid)
    ORDER BY run.created_at, run.id LIMIT @at_most::integer
) AS page
ORDER BY page.created_at, page.id LIMIT @at_most::integer;

-- name: ListLatestFirst :many
SELECT page.* FROM (SELECT unnest(@statuses::text[]) AS status) AS wanted, LATERAL (
    SELECT * FROM durable.run_state AS run
    WHERE run.status = wanted.status
        AND (run.updated_at, run.id) < (@after_time::timestamptz, @after_id::uuid)
        AND (@uid::text = '' OR run.uid = @uid) AND (@uid_prefix::text = '' OR starts_with(run.uid, @uid_prefix))
        AND (@workflow::text = '' OR run.workflow = @workflow) AND (@queue::text = '' OR run.queue = @queue)
        AND (@parent_uid::text = '' OR run.parent_uid = @parent_uid)
    ORDER BY run.updated_at DESC, run.id DESC LIMIT @at_most::integer
) AS page
ORDER BY page.updated_at DESC, page.id DESC LIMIT @at_most::integer;

-- name: LatestRecords :many
SELECT run_id, at, took_ns, seq, occurrence, message, branch, kind, name, phase,
    (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '' END)::text AS value, error
FROM durable.journal WHERE run_id = @run_id AND seq < @before::integer ORDER BY seq DESC LIMIT @at_most::integer;

-- name: LatestSignals :many
SELECT run_id, token, at, seq, spent, key, topic, sent_by,
    (CASE WHEN octet_length(value) <= @max_value::integer THEN value ELSE '' END)::text AS value, error
FROM durable.message WHERE run_id = @run_id AND NOT spent AND starts_with(topic, @topic_prefix::text)
ORDER BY seq DESC LIMIT @at_most::integer;

-- name: PostsAfter :many
SELECT position, value, at FROM durable.post
WHERE run_id = @run_id AND kind = @kind AND name = @name AND position > @after::bigint
ORDER BY position LIMIT @at_most::integer;

-- name: Backlogs :many
SELECT queue, count(*) AS runs, min(updated_at)::timestamptz AS since, now()::timestamptz AS now
FROM durable.run WHERE route <> '' GROUP BY queue;
