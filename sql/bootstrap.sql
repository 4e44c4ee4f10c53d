-- In every .sql file, the schema called durable stands for the configured one.

CREATE TABLE IF NOT EXISTS durable.migration (
    version integer PRIMARY KEY,
    -- The lowest version that a program may know and still use the schema after this migration.
    compatible_from integer NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);
