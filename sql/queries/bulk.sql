-- name: Bulks :many
SELECT *, now()::timestamptz AS now FROM durable.bulk
WHERE (@id::text = '' OR id = @id::text) AND (NOT @only_open::boolean OR due_at IS NOT NULL)
ORDER BY created_at DESC LIMIT @at_most::integer;

-- name: SaveBulk :execrows
INSERT INTO durable.bulk (id, revision, job, created_at, updated_at, due_at)
VALUES (@id, sqlc.arg(revision)::bigint + 1, @job, now(), now(), CASE WHEN NOT sqlc.arg(is_over)::boolean THEN now() + sqlc.arg(wait)::interval END)
ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, job = excluded.job, updated_at = excluded.updated_at, due_at = excluded.due_at
WHERE bulk.revision = @revision::bigint;

-- name: ForgetBulks :exec
DELETE FROM durable.bulk WHERE due_at IS NULL AND updated_at < now() - @age::interval;
