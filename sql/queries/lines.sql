-- Two lines whose hashes collide only take turns.
-- name: LockLines :many
SELECT line::text FROM unnest(@lines::text[]) AS line WHERE pg_try_advisory_xact_lock(hashtextextended(@prefix::text || line, 0));

-- name: ReadLines :many
SELECT found.* FROM unnest(@lines::text[]) AS wanted (line), LATERAL (
    (SELECT false AS impatient, holder.* FROM durable.ticket AS holder WHERE holder.line = wanted.line AND holder.held ORDER BY holder.seq)
    UNION ALL
    (SELECT false, first.* FROM durable.ticket AS first WHERE first.line = wanted.line AND NOT first.held ORDER BY first.seq LIMIT @depth::integer)
    UNION ALL
    (SELECT true, last.* FROM durable.ticket AS last WHERE last.line = wanted.line AND last.overlap <> '' AND NOT last.held ORDER BY last.seq DESC LIMIT @depth::integer)
) AS found;

-- A new run's ticket comes with its inbox count. It is left out if the uid was taken,
-- or if this repeats an insert that committed and the run has moved on.
-- name: SaveTickets :exec
WITH wanted AS (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@run_ids::uuid[]) AS run_id, unnest(@lines::text[]) AS line, unnest(@owners::text[]) AS owner,
        unnest(@sizes::integer[]) AS size, unnest(@periods::bigint[]) AS period_ns, unnest(@policies::text[]) AS overlap,
        unnest(@helds::boolean[]) AS held, unnest(@untils::timestamptz[]) AS until, unnest(@inboxes::integer[]) AS inbox
)
INSERT INTO durable.ticket (id, run_id, line, owner, size, period_ns, overlap, held, until)
SELECT id, run_id, line, owner, size, period_ns, overlap, held, until FROM wanted
WHERE wanted.inbox IS NULL OR wanted.inbox = (SELECT run.inbox FROM durable.run WHERE run.id = wanted.run_id)
    AND NOT EXISTS (SELECT FROM durable.ticket AS stored WHERE stored.id = wanted.id OFFSET 0)
ON CONFLICT (id) DO UPDATE SET held = excluded.held, until = excluded.until;

-- name: DeleteTickets :exec
DELETE FROM durable.ticket WHERE id = ANY(@ids::uuid[]);

-- name: AddNudges :exec
INSERT INTO durable.nudge (line, due_at) SELECT unnest(@lines::text[]), statement_timestamp() + unnest(@afters::interval[]);

-- name: DeleteNudges :exec
DELETE FROM durable.nudge WHERE line = ANY(@lines::text[]);

-- name: FirstNudges :many
SELECT line, due_at, now()::timestamptz AS now FROM durable.nudge ORDER BY due_at LIMIT @at_most::integer;
