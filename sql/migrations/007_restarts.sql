-- compatible from: 1

-- The id of the first run of a uid that has been started again. Its runs' messages have that in their keys.
ALTER TABLE durable.run ADD COLUMN lineage uuid;

-- The run that a message starts if it is left unread, as JSON.
ALTER TABLE durable.message ADD COLUMN start text NOT NULL DEFAULT '';
