-- compatible from: 1

-- Set from a fork or a retry until the run is next claimed: it has a past, but has yet to begin.
ALTER TABLE durable.run ADD COLUMN repaired boolean NOT NULL DEFAULT false;

-- The runs that wait for admission, in the order in which to look at them. A line is the candidates that share
-- a queue, a route, begun and a key. One that is behind is out of that order until its line moves up, so that no
-- admission walks past the backlog of a key that is at its limit. The first of a line is never behind.
--
-- Whoever queues a run only inserts here, and so waits for nobody. All else is done under the queue's lock.
CREATE TABLE durable.candidate (
    id bigint GENERATED ALWAYS AS IDENTITY,
    run_id uuid NOT NULL,
    queued_at timestamptz NOT NULL,
    -- The run's priority, negated so that every column sorts upwards.
    rank smallint NOT NULL,
    begun boolean NOT NULL,
    behind boolean NOT NULL DEFAULT false,
    queue text COLLATE "C" NOT NULL,
    route text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    PRIMARY KEY (queue, route, begun, key, rank, queued_at, run_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);

CREATE INDEX candidate_in_order ON durable.candidate (queue, route, begun, rank, queued_at, run_id) WHERE NOT behind;

-- A candidate outlives its run's wait, until an admission comes across it. The range and its order keep a plan
-- made on an empty table from using another index that ends in the id.
CREATE VIEW durable.candidate_state AS
SELECT candidate.*, candidate.ctid::tid AS address, coalesce((
    SELECT run.held AND run.route = candidate.route AND run.queued_at = candidate.queued_at AND (run.epoch > 0 AND NOT run.repaired) = candidate.begun
    FROM durable.run WHERE run.id >= candidate.run_id AND run.id <= candidate.run_id ORDER BY run.id LIMIT 1), false)::boolean AS waiting
FROM durable.candidate;

-- A role that was given rights to the jobs needs the same to each new table, and may be in use while a migration runs.
CREATE PROCEDURE durable.share_rights(added regclass) LANGUAGE plpgsql AS $$
DECLARE
    given record;
BEGIN
    FOR given IN SELECT acl.* FROM pg_catalog.pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) AS acl
        WHERE pg_class.oid = 'durable.river_job'::regclass
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s',
            given.privilege_type, added, CASE WHEN given.grantee = 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END);
    END LOOP;
END
$$;

CALL durable.share_rights('durable.candidate');
CALL durable.share_rights('durable.candidate_state');

-- Triggers also list the runs that older programs queue.
CREATE FUNCTION durable.add_candidate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO durable.candidate (run_id, queued_at, rank, begun, queue, route, key)
    VALUES (NEW.id, NEW.queued_at, -NEW.priority, NEW.epoch > 0 AND NOT NEW.repaired, NEW.queue, NEW.route, NEW.key);
    RETURN NULL;
END
$$;

CREATE TRIGGER held_from_start AFTER INSERT ON durable.run FOR EACH ROW WHEN (NEW.held) EXECUTE FUNCTION durable.add_candidate();

CREATE TRIGGER held_anew AFTER UPDATE ON durable.run FOR EACH ROW
WHEN (NEW.held AND (NOT OLD.held OR NEW.route <> OLD.route OR NEW.queued_at <> OLD.queued_at OR NEW.epoch <> OLD.epoch OR NEW.repaired <> OLD.repaired))
EXECUTE FUNCTION durable.add_candidate();
