-- name: LockDueSchedules :many
SELECT * FROM durable.schedule WHERE due_at <= now() ORDER BY due_at LIMIT 100 FOR UPDATE SKIP LOCKED;

-- This waits, up to the lock timeout, so that a schedule in use is not mistaken for none.
-- name: LockSchedule :many
SELECT * FROM durable.schedule WHERE name = @name FOR UPDATE;

-- name: PutSchedule :exec
INSERT INTO durable.schedule (name, due_at, definition) VALUES (@name, @due_at, @definition)
ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at, definition = excluded.definition;

-- name: Schedules :many
SELECT * FROM durable.schedule ORDER BY name;

-- name: DeleteSchedule :execrows
DELETE FROM durable.schedule WHERE name = @name;
