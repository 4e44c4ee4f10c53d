-- name: Begin :exec
BEGIN ISOLATION LEVEL READ COMMITTED;

-- First in a round trip that is a transaction by itself, where SET TRANSACTION would log a warning.
-- Like that, it lasts only until the transaction ends.
-- name: ReadCommitted :exec
SET transaction_isolation = 'read committed';

-- Every other value already waits for the disk, and says how much of a standby to wait for.
-- name: FlushCommit :exec
SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true);

-- name: BeginSnapshot :exec
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;

-- name: Commit :exec
COMMIT;

-- name: Rollback :exec
ROLLBACK;

-- Every query of the engine has an index. These settings last for one transaction, so they work through
-- a pooler, and they keep a plan made while the tables were empty right once they are full.
-- Unlike a bitmap scan, an index scan marks the dead entries that it passes.
-- name: Tune :exec
SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
    set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true),
    set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true),
    set_config('lock_timeout', @lock_timeout::text, true),
    set_config('idle_in_transaction_session_timeout', @idle_timeout::text, true),
    CASE WHEN @unhurried::boolean THEN set_config('statement_timeout', '0', true) END;

-- name: LiftTimeouts :exec
SELECT set_config('statement_timeout', '0', true), set_config('lock_timeout', '0', true);

-- FlushCommit, and the part of Tune that AppendAllOrNone needs, in one statement. It also reads the time for its records.
-- name: TuneAppends :one
SELECT now()::timestamptz FROM set_config('plan_cache_mode', 'force_generic_plan', true) AS generic, set_config('enable_seqscan', 'off', true) AS indexed,
    set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true) AS flushed;

-- A search needs a plan for its own values. One for a page must read its indexes in order, and stop early.
-- name: PlanEachTime :exec
SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true),
    CASE WHEN @in_order::boolean THEN set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true) ||
        set_config('enable_hashjoin', 'off', true) || set_config('enable_mergejoin', 'off', true) || set_config('max_parallel_workers_per_gather', '0', true) END;

-- All that a transactional step's record and commit need. Only its own statement is to be kept from scanning.
-- name: TuneStep :exec
SELECT set_config('idle_in_transaction_session_timeout', @idle_timeout::text, true), set_config('enable_seqscan', 'off', true),
    set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true);

-- name: AllowScans :exec
SET LOCAL enable_seqscan TO DEFAULT;

-- For waits that are no reason to fail, as when a commit that sends notices queues behind all others that do.
-- name: WaitForLocks :exec
SELECT set_config('lock_timeout', '0', true);

-- name: Notify :exec
SELECT pg_notify(notice.channel, notice.payload)
FROM (SELECT unnest(@channels::text[]) AS channel, unnest(@payloads::text[]) AS payload) AS notice;

-- name: Now :one
SELECT clock_timestamp()::timestamptz;

-- FlushCommit turns off into on.
-- name: Replicated :one
SELECT (current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') <> 'local')::boolean;

-- The microsecond at which a server started tells it from any other, and needs no privilege.
-- name: IdentifyDatabase :one
SELECT current_database()::text AS name, extract(epoch FROM pg_postmaster_start_time())::text AS server;
