-- compatible from: 1

-- The ended runs for which something is left to do.
CREATE TABLE durable.chore (
    run_id uuid PRIMARY KEY
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);

CALL durable.share_rights('durable.chore');
