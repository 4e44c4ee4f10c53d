-- The lock is what fences: comparing the epoch alone would let a claim commit between the check and this commit.
-- An empty array stands for its column's usual value in every row.
-- name: AppendRecords :one
WITH wanted AS (
    SELECT generate_subscripts(@run_ids::uuid[], 1) - 1 AS position, unnest(@run_ids::uuid[]) AS run_id,
        unnest(@epochs::bigint[]) AS epoch, unnest(@seqs::integer[]) AS seq, unnest(@branches::text[]) AS branch,
        unnest(@kinds::text[]) AS kind, unnest(@names::text[]) AS name, unnest(@occurrences::integer[]) AS occurrence,
        unnest(@phases::text[]) AS phase, unnest(@results::text[]) AS value, unnest(@errors::text[]) AS error,
        unnest(@messages::integer[]) AS message, unnest(@tooks::bigint[]) AS took_ns
), checked AS MATERIALIZED (
    SELECT wanted.*,
        (SELECT run.flagged FROM durable.run WHERE run.id = wanted.run_id AND run.epoch = wanted.epoch FOR UPDATE SKIP LOCKED) AS flagged
    FROM wanted
), written AS (
    INSERT INTO durable.journal (run_id, seq, branch, kind, name, occurrence, phase, value, error, message, took_ns, at)
    SELECT run_id, seq, coalesce(branch, ''), coalesce(kind, 'step'), name, occurrence, coalesce(phase, 'done'), value,
        coalesce(error, ''), coalesce(message, 0), took_ns, statement_timestamp()
    FROM checked WHERE flagged IS NOT NULL
        -- ON CONFLICT would cost every write a third more, for the sake of the rare one that is repeated.
        AND NOT (@repeated::boolean AND EXISTS (
            SELECT FROM durable.journal AS stored WHERE stored.run_id = checked.run_id AND stored.seq = checked.seq OFFSET 0))
)
SELECT statement_timestamp()::timestamptz AS at,
    (array_agg(position) FILTER (WHERE flagged))::integer[] AS flagged,
    (array_agg(position) FILTER (WHERE flagged IS NULL))::integer[] AS unwritten,
    (array_agg(position) FILTER (WHERE flagged IS NULL
        AND (SELECT run.epoch FROM durable.run WHERE run.id = checked.run_id) = checked.epoch))::integer[] AS busy
FROM checked WHERE flagged IS NOT FALSE;

-- The usual case of AppendRecords, made cheaper: it writes all the records if every run is
-- locked at its epoch and unflagged, and otherwise none.
-- name: AppendAllOrNone :execrows
INSERT INTO durable.journal (run_id, seq, branch, kind, name, occurrence, phase, value, error, message, took_ns, at)
SELECT run_id, seq, coalesce(branch, ''), coalesce(kind, 'step'), name, occurrence, coalesce(phase, 'done'), value,
    coalesce(error, ''), coalesce(message, 0), took_ns, now()
FROM (
    SELECT unnest(@run_ids::uuid[]) AS run_id, unnest(@seqs::integer[]) AS seq, unnest(@branches::text[]) AS branch,
        unnest(@kinds::text[]) AS kind, unnest(@names::text[]) AS name, unnest(@occurrences::integer[]) AS occurrence,
        unnest(@phases::text[]) AS phase, unnest(@results::text[]) AS value, unnest(@errors::text[]) AS error,
        unnest(@messages::integer[]) AS message, unnest(@tooks::bigint[]) AS took_ns
) AS wanted
WHERE @epochs::bigint[] = ARRAY(
    SELECT run.epoch FROM durable.run WHERE run.id = ANY(@run_ids::uuid[]) AND NOT run.flagged ORDER BY run.id FOR UPDATE SKIP LOCKED);

-- The usual case of AppendRecords for a transactional step. It is simple enough to be planned once under the user's settings.
-- name: AppendStep :many
INSERT INTO durable.journal (run_id, seq, branch, kind, name, occurrence, phase, value, error, message, took_ns, at)
SELECT run.id, @seq::integer, @branch::text, 'step', @name::text, @occurrence::integer, 'done', @value::text, '', 0, @took_ns::bigint, statement_timestamp()
FROM durable.run WHERE run.id = @run_id AND run.epoch = @epoch AND NOT run.flagged FOR UPDATE SKIP LOCKED
RETURNING journal.at;

-- Here and below, OFFSET 0 keeps the subquery a lookup for each wanted row. As a join, it is planned
-- as a scan when the table is small.
-- name: RecordsAfter :many
SELECT wanted.position::integer, sqlc.embed(journal)
FROM (SELECT generate_subscripts(@run_ids::uuid[], 1) - 1 AS position, unnest(@run_ids::uuid[]) AS run_id,
    unnest(@afters::integer[]) AS after, unnest(@max_bytes::integer[]) AS max_bytes) AS wanted,
LATERAL (SELECT * FROM durable.journal AS journal WHERE journal.run_id = wanted.run_id AND journal.seq > wanted.after
    AND (coalesce(wanted.max_bytes, 0) = 0 OR wanted.max_bytes >= (SELECT sum(octet_length(tail.value) + octet_length(tail.error))
        FROM durable.journal AS tail WHERE tail.run_id = wanted.run_id AND tail.seq > wanted.after))
    ORDER BY journal.seq OFFSET 0) AS journal;

-- The size of what RecordsAfter leaves out.
-- name: RecordsLeftOut :many
SELECT wanted.position::integer, size.bytes::bigint
FROM (SELECT generate_subscripts(@run_ids::uuid[], 1) - 1 AS position, unnest(@run_ids::uuid[]) AS run_id,
    unnest(@afters::integer[]) AS after, unnest(@max_bytes::integer[]) AS max_bytes) AS wanted,
LATERAL (SELECT sum(octet_length(tail.value) + octet_length(tail.error)) AS bytes
    FROM durable.journal AS tail WHERE tail.run_id = wanted.run_id AND tail.seq > wanted.after) AS size
WHERE wanted.max_bytes > 0 AND size.bytes > wanted.max_bytes;

-- name: SignalPage :many
SELECT * FROM durable.message
WHERE run_id = @run_id AND NOT spent AND seq >= @first::integer AND seq <= @last::integer AND @topic::text IN ('', topic) ORDER BY seq LIMIT @at_most::integer;

-- name: Unshelve :exec
UPDATE durable.message SET run_id = @to_id WHERE message.ctid = ANY(ARRAY(
    SELECT shelved.ctid FROM durable.message AS shelved WHERE shelved.run_id = @shelf AND NOT shelved.spent
        AND shelved.seq >= @first::integer AND shelved.seq <= @last::integer AND @topic::text IN ('', shelved.topic) ORDER BY shelved.seq LIMIT @at_most::integer));

-- name: TrimStream :exec
WITH cut AS (
    SELECT item.position FROM durable.post AS item WHERE item.run_id = @run_id AND item.kind = 'stream' AND item.name = @name
    ORDER BY item.position DESC OFFSET @keep::bigint LIMIT 1
), deleted AS (
    DELETE FROM durable.post AS old WHERE old.run_id = @run_id AND old.kind = 'stream' AND old.name = @name AND old.position < (SELECT position FROM cut)
)
UPDATE durable.post SET value = '' WHERE post.run_id = @run_id AND post.kind = 'stream' AND post.name = @name AND post.position = (SELECT position FROM cut);

-- A replay check also reads schemas that have yet to be migrated. Where message lacks start or carried, the bare name finds wanted's.
-- name: MessagesAfter :many
SELECT wanted.position::integer, sqlc.embed(message)
FROM (SELECT generate_subscripts(@run_ids::uuid[], 1) - 1 AS position, unnest(@run_ids::uuid[]) AS run_id,
    unnest(@afters::integer[]) AS after, ''::text AS start, ''::text AS carried) AS wanted,
LATERAL (SELECT message.run_id, token, at, seq, spent, key, topic, sent_by, value, error, start, carried FROM durable.message AS message
    WHERE message.run_id = wanted.run_id AND NOT message.spent AND message.seq > wanted.after
    ORDER BY message.seq OFFSET 0) AS message;

-- name: InsertMessages :exec
INSERT INTO durable.message (run_id, seq, topic, key, token, sent_by, value, error, at, start, carried)
SELECT unnest(@run_ids::uuid[]), unnest(@seqs::integer[]), unnest(@topics::text[]), unnest(@keys::text[]),
    unnest(@tokens::uuid[]), unnest(@sent_bys::text[]), unnest(@results::text[]), unnest(@errors::text[]), unnest(@ats::timestamptz[]),
    unnest(@starts::text[]), unnest(@carrieds::text[]);

-- A message is dated after its run is locked, so it is never older than what an earlier holder of the lock took for the present.
-- name: HandOver :many
WITH saved AS (
    UPDATE durable.run SET inbox = wanted.seq, detail = wanted.new_detail
    FROM (
        SELECT generate_subscripts(@run_ids::uuid[], 1) - 1 AS position, unnest(@run_ids::uuid[]) AS run_id, unnest(@epochs::bigint[]) AS epoch,
            unnest(@details::text[]) AS detail, unnest(@new_details::text[]) AS new_detail, unnest(@seqs::integer[]) AS seq,
            unnest(@topics::text[]) AS topic, unnest(@keys::text[]) AS key, unnest(@tokens::uuid[]) AS token, unnest(@sent_bys::text[]) AS sent_by,
            unnest(@results::text[]) AS value, unnest(@starts::text[]) AS start, unnest(@carrieds::text[]) AS carried
    ) AS wanted
    WHERE run.ctid = (SELECT free.ctid FROM durable.run AS free
        WHERE free.id = wanted.run_id AND free.epoch = wanted.epoch AND free.inbox = wanted.seq - 1 AND free.detail = wanted.detail
            AND NOT EXISTS (SELECT FROM durable.message AS sent WHERE sent.key = wanted.key OFFSET 0) FOR UPDATE SKIP LOCKED)
    RETURNING wanted.position, wanted.run_id, wanted.seq, wanted.topic, wanted.key, wanted.token, wanted.sent_by, wanted.value, wanted.start, wanted.carried
), inserted AS (
    INSERT INTO durable.message (run_id, seq, topic, key, token, sent_by, value, error, at, start, carried)
    SELECT run_id, seq, topic, key, token, sent_by, value, '', clock_timestamp(), start, carried FROM saved
)
SELECT saved.position::integer FROM saved;

-- name: MoveMessages :exec
UPDATE durable.message SET run_id = wanted.to_id, seq = wanted.new_seq
FROM (SELECT unnest(@from_ids::uuid[]) AS from_id, unnest(@seqs::integer[]) AS seq, unnest(@to_ids::uuid[]) AS to_id,
    unnest(@new_seqs::integer[]) AS new_seq) AS wanted
WHERE message.ctid = (SELECT moved.ctid FROM durable.message AS moved WHERE moved.run_id = wanted.from_id AND NOT moved.spent AND moved.seq = wanted.seq);

-- name: MessageTokens :many
SELECT wanted.position::integer, message.token, message.run_id,
    coalesce(CASE WHEN wanted.with_reply THEN (SELECT post.value FROM durable.post
        WHERE post.run_id = message.run_id AND post.kind = 'reply' AND post.name = message.token::text AND post.position = 0) END, '')::text AS reply
FROM (SELECT generate_subscripts(@uids::text[], 1) - 1 AS position, unnest(@uids::text[]) AS uid, unnest(@keys::text[]) AS key,
    unnest(@with_replies::boolean[]) AS with_reply) AS wanted,
LATERAL (SELECT sent.token, sent.run_id FROM durable.message AS sent
    WHERE sent.key = (
        SELECT (CASE WHEN starts_with(wanted.key, @once_prefix::text) THEN run.id ELSE coalesce(run.lineage, run.id) END)::text
        FROM durable.run WHERE run.uid = wanted.uid) || wanted.key OFFSET 0) AS message;

-- name: BeginRound :exec
WITH records AS (
    DELETE FROM durable.journal WHERE journal.run_id = @run_id
), progress AS (
    DELETE FROM durable.post WHERE post.run_id = @run_id AND post.kind = 'progress'
), forgotten AS (
    DELETE FROM durable.message AS old
    WHERE old.ctid = ANY(ARRAY(SELECT oldest.ctid FROM durable.message AS oldest WHERE oldest.run_id = @run_id AND oldest.spent
            AND NOT starts_with(oldest.key, oldest.run_id::text || @lasting_prefix::text) ORDER BY oldest.seq LIMIT 4 + 2 * cardinality(@spent_seqs::integer[])))
        AND old.at < now() - interval '7 days'
    RETURNING old.token
), replies AS (
    DELETE FROM durable.post WHERE post.run_id = @run_id AND post.kind = 'reply' AND post.name = ANY(ARRAY(SELECT forgotten.token::text FROM forgotten))
)
UPDATE durable.message SET spent = true, value = '', error = '', start = '', carried = ''
WHERE message.ctid = ANY(ARRAY(SELECT (SELECT used.ctid FROM durable.message AS used WHERE used.run_id = @run_id AND NOT used.spent AND used.seq = wanted.seq)
    FROM (SELECT unnest(@spent_seqs::integer[]) AS seq) AS wanted));

-- The run's row counts its items, so none is written twice.
-- name: AppendItems :exec
INSERT INTO durable.post (run_id, kind, name, position, value, at)
SELECT unnest(@run_ids::uuid[]), 'stream', unnest(@names::text[]), unnest(@positions::bigint[]), unnest(@results::text[]), statement_timestamp();

-- name: PutPublications :exec
INSERT INTO durable.post (run_id, kind, name, position, value, at)
SELECT unnest(@run_ids::uuid[]), unnest(@kinds::text[]), unnest(@names::text[]), 0, unnest(@results::text[]), statement_timestamp()
ON CONFLICT (run_id, kind, name, position) DO UPDATE SET value = excluded.value, at = excluded.at WHERE excluded.kind <> 'reply';

-- It follows AppendRecords. A record that is there while its run is still at the epoch is that append's own.
-- name: PutRecordedReplies :exec
INSERT INTO durable.post (run_id, kind, name, position, value, at)
SELECT wanted.run_id, 'reply', wanted.token::text, 0, record.value, statement_timestamp()
FROM (SELECT unnest(@run_ids::uuid[]) AS run_id, unnest(@epochs::bigint[]) AS epoch, unnest(@seqs::integer[]) AS seq, unnest(@tokens::uuid[]) AS token) AS wanted,
LATERAL (SELECT journal.value FROM durable.journal WHERE journal.run_id = wanted.run_id AND journal.seq = wanted.seq OFFSET 0) AS record
WHERE (SELECT run.epoch FROM durable.run WHERE run.id = wanted.run_id) = wanted.epoch
ON CONFLICT DO NOTHING;

-- Each row also counts for what it takes in memory. The length of a value is known without reading it.
-- name: HistorySizes :many
SELECT run.id, (octet_length(run.input)
    + (SELECT coalesce(sum(octet_length(journal.value) + octet_length(journal.error) + 400), 0) FROM durable.journal WHERE journal.run_id = run.id)
    + (SELECT coalesce(sum(octet_length(message.value) + octet_length(message.error) + 400), 0) FROM durable.message
        WHERE message.run_id = run.id AND NOT message.spent))::bigint AS bytes
FROM durable.run WHERE run.id = ANY(@ids::uuid[]);

-- Only a transactional step waits for a run's lock. PostgreSQL can then see two that wait for each other.
-- name: AwaitRun :exec
SELECT FROM durable.run WHERE id = @id AND epoch = @epoch FOR UPDATE;
