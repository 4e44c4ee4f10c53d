-- compatible from: 1

-- A worker's build, and the signals that its workflows declare, as JSON.
ALTER TABLE durable.datalayer_durable_heartbeat ADD COLUMN build text NOT NULL DEFAULT '', ADD COLUMN signals text NOT NULL DEFAULT '';

-- The limits that a worker declares for each of its queues, as JSON. Older programs leave it empty.
ALTER TABLE durable.datalayer_durable_heartbeat ADD COLUMN limits text NOT NULL DEFAULT '';

-- When vacuum truncates a table it takes a lock that ends a standby's dump. This one is small, and vacuumed all the time.
ALTER TABLE durable.datalayer_durable_heartbeat SET (vacuum_truncate = false);
