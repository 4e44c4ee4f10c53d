-- Reads at most at_most runs of each status, from the end of run_by_status.
-- name: Endings :many
SELECT page.queue, page.status, (floor(extract(epoch FROM page.updated_at) / @seconds::integer) * @seconds::integer)::bigint AS start, count(*) AS runs
FROM (SELECT unnest(ARRAY['completed', 'failed', 'cancelled']) AS status) AS wanted, LATERAL (
    SELECT run.queue, run.status, run.updated_at FROM durable.run AS run
    WHERE run.status = wanted.status AND run.updated_at >= @since::timestamptz
    ORDER BY run.updated_at DESC LIMIT @at_most::integer
) AS page
GROUP BY 1, 2, 3;
