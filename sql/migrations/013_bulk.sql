-- compatible from: 1

-- A worker's workflows with the shapes of their inputs, signals and updates, as JSON. Older programs leave it empty.
ALTER TABLE durable.datalayer_durable_heartbeat ADD COLUMN declared text NOT NULL DEFAULT '';

-- An action on many runs. Each write is conditional on its revision.
CREATE TABLE durable.bulk (
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    -- When any process may take it further. It is null once the action is over.
    due_at timestamptz,
    revision bigint NOT NULL,
    id text COLLATE "C" PRIMARY KEY,
    job text NOT NULL
) WITH (vacuum_truncate = false);

CALL durable.share_rights('durable.bulk');
