-- compatible from: 1

-- The default method takes several times as long over large values. Those that are stored stay as they are.
DO $$
BEGIN
    ALTER TABLE durable.run ALTER input SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4;
    ALTER TABLE durable.journal ALTER value SET COMPRESSION lz4;
    ALTER TABLE durable.message ALTER value SET COMPRESSION lz4;
    ALTER TABLE durable.post ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- The server was built without it.
END
$$;
