-- compatible from: 1
-- statement by statement

-- River's own index has all of a queue's jobs in one order, so a fetch would walk past those of workflows that the worker lacks.
CREATE INDEX CONCURRENTLY IF NOT EXISTS job_by_route ON durable.river_job (queue, kind, priority, scheduled_at, id) WHERE state = 'available';
