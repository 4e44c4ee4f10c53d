-- compatible from: 1

-- JSON is read as text here, since jsonb refuses some of what it may hold, and an error would make a run unwritable.

-- The code of a stored error. It is a lone double quote if only the program can read it: a codec has encrypted it, or it has an escape.
CREATE FUNCTION durable.error_code(error text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN error = '' THEN ''
        WHEN starts_with(error, '{"code":"') AND strpos(split_part(left(error, 300), '"', 4), E'\\') = 0 AND octet_length(split_part(left(error, 300), '"', 4)) < 256
        THEN split_part(left(error, 300), '"', 4) ELSE '"' END
$$;

-- The same for the cause of a stall, which is a string in the run's detail.
CREATE FUNCTION durable.stall_code(detail text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT durable.error_code('{"code":"' || coalesce(nullif(left(split_part(split_part(detail, $t$"stall":{"cause":"{\"code\":\"$t$, 2), '"', 1), -1), ''), E'\\') || '"')
$$;

-- One row for each label of each run, in the order of a list. A run's rows move once, when it ends.
CREATE TABLE durable.label (
    listed_at timestamptz NOT NULL,
    run_id uuid NOT NULL,
    -- A hash of the label's name and value, which together may be too long for an index.
    term uuid NOT NULL,
    -- "open", or the status that the run ended with.
    state text COLLATE "C" NOT NULL,
    PRIMARY KEY (term, state, listed_at, run_id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CALL durable.share_rights('durable.label');

-- The name and the value are strings in JSON, with their quotes.
CREATE FUNCTION durable.label_term(name text, value text) RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT encode(substr(sha256(convert_to(name || ':' || value, 'UTF8')), 1, 16), 'hex')::uuid
$$;

CREATE FUNCTION durable.label_changes(detail text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN strpos(detail, '"label_changes":') = 0 THEN ''
        ELSE coalesce(substring(detail FROM $re$[{,] ?"label_changes": ?(\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\})$re$), '') END
$$;

-- The rows of durable.label that a run should have: for the labels that it was started with, as it has changed them.
CREATE FUNCTION durable.labels_of(id uuid, status text, created_at timestamptz, updated_at timestamptz, labels text, detail text)
RETURNS SETOF durable.label LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN status IN ('completed', 'failed', 'cancelled') THEN updated_at ELSE created_at END, id, durable.label_term(latest.name, latest.value),
        CASE WHEN status IN ('completed', 'failed', 'cancelled') THEN status ELSE 'open' END COLLATE "C"
    FROM (
        SELECT DISTINCT ON (1) pair[1] COLLATE "C" AS name, pair[2] AS value, source.changed
        FROM (VALUES (labels, false), (durable.label_changes(detail), true)) AS source (json_text, changed),
            regexp_matches(source.json_text, $re$("(?:[^"\\]|\\.)*"): ?("(?:[^"\\]|\\.)*")$re$, 'g') AS pair
        ORDER BY 1, source.changed DESC
    ) AS latest WHERE NOT (latest.changed AND latest.value = '""')
$$;

-- Triggers also index the labels of the runs that older programs write. A run with no labels never gets here.
CREATE FUNCTION durable.index_labels() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    gone durable.label;
BEGIN
    IF TG_OP = 'UPDATE' AND OLD.labels = NEW.labels AND OLD.created_at = NEW.created_at AND durable.label_changes(OLD.detail) = durable.label_changes(NEW.detail)
        AND ((OLD.status, OLD.updated_at) = (NEW.status, NEW.updated_at) OR NOT ARRAY[OLD.status, NEW.status] && ARRAY['completed', 'failed', 'cancelled']) THEN
        RETURN NULL;
    END IF;
    IF TG_OP <> 'INSERT' THEN
        FOR gone IN SELECT * FROM durable.labels_of(OLD.id, OLD.status, OLD.created_at, OLD.updated_at, OLD.labels, OLD.detail) LOOP
            DELETE FROM durable.label WHERE term = gone.term AND state = gone.state AND listed_at = gone.listed_at AND run_id = gone.run_id;
        END LOOP;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        INSERT INTO durable.label SELECT * FROM durable.labels_of(NEW.id, NEW.status, NEW.created_at, NEW.updated_at, NEW.labels, NEW.detail)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER labelled_from_start AFTER INSERT ON durable.run FOR EACH ROW
WHEN (NEW.labels <> '' OR strpos(NEW.detail, '"label_changes":') > 0) EXECUTE FUNCTION durable.index_labels();

CREATE TRIGGER labelled_anew AFTER UPDATE ON durable.run FOR EACH ROW
WHEN (NEW.labels <> '' OR strpos(OLD.detail || NEW.detail, '"label_changes":') > 0) EXECUTE FUNCTION durable.index_labels();

CREATE TRIGGER labelled_no_more AFTER DELETE ON durable.run FOR EACH ROW
WHEN (OLD.labels <> '' OR strpos(OLD.detail, '"label_changes":') > 0) EXECUTE FUNCTION durable.index_labels();
