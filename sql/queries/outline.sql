-- name: StepNames :many
SELECT name FROM durable.journal WHERE run_id = @run_id AND kind = 'step' GROUP BY name ORDER BY min(seq) LIMIT @at_most::integer;

-- name: FailedRecords :many
SELECT run_id, at, took_ns, seq, occurrence, message, branch, kind, name, phase, ''::text AS value, error
FROM durable.journal WHERE run_id = @run_id AND phase = 'done' AND error <> ''
ORDER BY seq IN (SELECT unnest(@first::integer[])) DESC, seq DESC LIMIT @at_most::integer;

-- name: RecordValue :one
SELECT coalesce((SELECT value FROM durable.journal WHERE run_id = @run_id AND seq = @seq::bigint), '')::text;

-- name: MessageValue :one
SELECT coalesce((SELECT value FROM durable.message WHERE run_id = @run_id AND NOT spent AND seq = @seq::bigint), '')::text;
