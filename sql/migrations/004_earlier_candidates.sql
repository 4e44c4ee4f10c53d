-- compatible from: 1

-- This may take long, so it is apart from the migration that locks the table of runs. A run that is listed twice does no harm.
INSERT INTO durable.candidate (run_id, queued_at, rank, begun, queue, route, key)
SELECT id, queued_at, -priority, epoch > 0, queue, route, key FROM durable.run WHERE held;
