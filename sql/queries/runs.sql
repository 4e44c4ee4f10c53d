-- name: InsertRuns :many
WITH wanted AS (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@uids::text[]) AS uid, unnest(@workflows::text[]) AS workflow,
        unnest(@queues::text[]) AS queue, unnest(@parent_ids::uuid[]) AS parent_id, unnest(@parent_uids::text[]) AS parent_uid,
        unnest(@priorities::smallint[]) AS priority, unnest(@keys::text[]) AS key, unnest(@statuses::text[]) AS status,
        unnest(@epochs::bigint[]) AS epoch, unnest(@executors::text[]) AS executor, unnest(@versions::text[]) AS version,
        unnest(@routes::text[]) AS route, unnest(@helds::boolean[]) AS held, unnest(@spareds::boolean[]) AS spared,
        unnest(@inboxes::integer[]) AS inbox, unnest(@repaireds::boolean[]) AS repaired, unnest(@lineages::uuid[]) AS lineage,
        unnest(@delays::interval[]) AS delay, unnest(@timeouts::interval[]) AS timeout, unnest(@details::text[]) AS detail,
        unnest(@started_bys::text[]) AS started_by, unnest(@labels::text[]) AS labels, unnest(@inputs::text[]) AS input
)
INSERT INTO durable.run (id, uid, workflow, queue, parent_id, parent_uid, priority, key, status, epoch, executor,
    version, route, held, spared, repaired, lineage, inbox, detail, started_by, labels, input, created_at, updated_at, queued_at, wake_at, deadline, job_id)
SELECT id, uid, workflow, queue, parent_id, parent_uid, priority, key, status, epoch, executor,
    version, route, held, spared, coalesce(repaired, false), lineage, inbox, detail, started_by, labels, input, statement_timestamp(), statement_timestamp(), statement_timestamp(),
    statement_timestamp() + delay, statement_timestamp() + timeout,
    CASE WHEN route <> '' AND NOT held THEN nextval((@job_ids::text)::regclass) END
FROM wanted
ON CONFLICT (uid) DO NOTHING
RETURNING id, updated_at;

-- name: RenameRun :exec
UPDATE durable.run SET uid = @uid WHERE id = @id;

-- name: LockRunsByID :many
SELECT * FROM durable.run_state WHERE id = ANY(@ids::uuid[]) FOR UPDATE SKIP LOCKED;

-- name: LockRunsByUID :many
SELECT * FROM durable.run_state WHERE uid = ANY(@uids::text[]) FOR UPDATE SKIP LOCKED;

-- name: RunsByID :many
SELECT * FROM durable.run_state WHERE id = ANY(@ids::uuid[]);

-- name: RunsByUID :many
SELECT * FROM durable.run_state WHERE uid = ANY(@uids::text[]);

-- name: InputsAndResultsByID :many
SELECT id, uid, octet_length(input) AS input_bytes, (CASE WHEN octet_length(input) <= @max_input::integer THEN input ELSE '' END)::text AS input,
    (CASE WHEN @with_result::boolean THEN result ELSE '' END)::text AS result
FROM durable.run WHERE id = ANY(@ids::uuid[]);

-- name: InputsAndResultsByUID :many
SELECT id, uid, octet_length(input) AS input_bytes, (CASE WHEN octet_length(input) <= @max_input::integer THEN input ELSE '' END)::text AS input,
    (CASE WHEN @with_result::boolean THEN result ELSE '' END)::text AS result
FROM durable.run WHERE uid = ANY(@uids::text[]);

-- name: SaveRuns :exec
WITH wanted AS (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@statuses::text[]) AS status, unnest(@epochs::bigint[]) AS epoch,
        unnest(@executors::text[]) AS executor, unnest(@versions::text[]) AS version, unnest(@routes::text[]) AS route,
        unnest(@helds::boolean[]) AS held, unnest(@spareds::boolean[]) AS spared, unnest(@repaireds::boolean[]) AS repaired,
        unnest(@new_jobs::boolean[]) AS new_job, unnest(@wake_ats::timestamptz[]) AS wake_at,
        unnest(@deadlines::timestamptz[]) AS deadline, unnest(@cascadings::boolean[]) AS cascading,
        unnest(@flaggeds::boolean[]) AS flagged, unnest(@inboxes::integer[]) AS inbox,
        unnest(@updated_ats::timestamptz[]) AS updated_at, unnest(@queued_ats::timestamptz[]) AS queued_at, unnest(@details::text[]) AS detail,
        unnest(@inputs::text[]) AS input, unnest(@results::text[]) AS result, unnest(@errors::text[]) AS error
)
UPDATE durable.run SET status = wanted.status, epoch = wanted.epoch, executor = wanted.executor, version = wanted.version,
    route = wanted.route, held = wanted.held, spared = wanted.spared, repaired = coalesce(wanted.repaired, false),
    wake_at = wanted.wake_at, deadline = wanted.deadline,
    cascading = wanted.cascading, flagged = wanted.flagged, inbox = wanted.inbox, updated_at = wanted.updated_at,
    queued_at = wanted.queued_at, detail = wanted.detail,
    job_id = CASE WHEN wanted.new_job THEN nextval((@job_ids::text)::regclass)
        WHEN wanted.route <> '' AND NOT wanted.held THEN run.job_id END,
    input = coalesce(nullif(wanted.input, ''), run.input),
    result = coalesce(nullif(wanted.result, ''), run.result),
    error = CASE WHEN wanted.status IN ('failed', 'cancelled') THEN coalesce(nullif(wanted.error, ''), run.error) ELSE '' END
-- The rows are locked, so they stay in place. A join on id is planned as a scan when the table is small.
FROM wanted WHERE run.ctid = (SELECT locked.ctid FROM durable.run AS locked WHERE locked.id = wanted.id);

-- name: CompleteRuns :many
UPDATE durable.run SET status = wanted.status, epoch = wanted.new_epoch, detail = wanted.new_detail, result = wanted.result,
    executor = '', deadline = NULL, updated_at = statement_timestamp()
FROM (
    SELECT unnest(@ids::uuid[]) AS id, unnest(@epochs::bigint[]) AS epoch, unnest(@inboxes::integer[]) AS inbox, unnest(@details::text[]) AS detail,
        unnest(@statuses::text[]) AS status, unnest(@new_epochs::bigint[]) AS new_epoch, unnest(@new_details::text[]) AS new_detail, unnest(@results::text[]) AS result
) AS wanted
WHERE run.ctid = (SELECT free.ctid FROM durable.run AS free
    WHERE free.id = wanted.id AND free.epoch = wanted.epoch AND free.inbox = wanted.inbox AND free.detail = wanted.detail FOR UPDATE SKIP LOCKED)
RETURNING run.id;
