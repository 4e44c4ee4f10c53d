-- name: InspectDatabase :one
SELECT current_setting('server_encoding')::text AS encoding,
    (to_regnamespace(quote_ident(@schema_name::text)) IS NOT NULL)::boolean AS has_schema,
    -- An application may have a table of this name too, but not with this column.
    EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass('durable.migration') AND attname = 'compatible_from') AS has_migrations;

-- name: ExistingTables :many
SELECT relname::text FROM pg_catalog.pg_class
WHERE relnamespace = to_regnamespace(quote_ident(@schema_name::text)) AND relname = ANY(@names::text[]) ORDER BY relname;

-- A migration takes as long as it needs, whatever the role's defaults.
-- name: TuneMigration :exec
SELECT set_config('idle_in_transaction_session_timeout', '0', true), set_config('statement_timeout', '0', true),
    set_config('lock_timeout', @lock_timeout::text, true);

-- A statement that waited for the lock would hold a snapshot, which the holder's CREATE INDEX CONCURRENTLY would wait for in turn.
-- name: TryLockMigrations :one
SELECT pg_try_advisory_xact_lock(hashtextextended('durable.migration', 0))::boolean;

-- name: RunsAreEmpty :one
SELECT (pg_relation_size('durable.run') = 0)::boolean;

-- name: HasTimeouts :one
SELECT (current_setting('statement_timeout') <> '0' OR current_setting('lock_timeout') <> '0')::boolean;

-- An index that was being built when its process died.
-- name: UnfinishedIndexes :many
SELECT relname::text FROM pg_catalog.pg_class
WHERE oid IN (SELECT indexrelid FROM pg_catalog.pg_index WHERE indrelid = 'durable.run'::regclass AND NOT indisvalid);

-- name: SchemaVersion :one
SELECT coalesce(max(version), 0)::integer AS version, coalesce(max(compatible_from), 0)::integer AS compatible_from
FROM durable.migration;

-- name: RecordMigration :exec
INSERT INTO durable.migration (version, compatible_from) VALUES (@version, @compatible_from);
