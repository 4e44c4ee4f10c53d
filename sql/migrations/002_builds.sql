-- compatible from: 1

-- A worker's build, and the signals that its workflows declare, as JSON.
ALTER TABLE durable.datalayer_durable_heartbeat ADD COLUMN build text NOT NULL DEFAULT '', ADD COLUMN signals text NOT NULL DEFAULT '';
