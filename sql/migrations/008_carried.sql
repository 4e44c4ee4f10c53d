-- compatible from: 1

-- The values that a signal's sender passed on with it.
ALTER TABLE durable.message ADD COLUMN carried text NOT NULL DEFAULT '';
