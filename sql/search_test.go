package sql

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/sql/internal/search"
)

var firstStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// manyRuns has a run start each second. Of ten, two wait, one is queued, one has failed and the rest completed; one in seven took
// up to four hours. One in 10,007 is rare in every way, and the first fifth are alike in ways that the others are not.
const manyRuns = `
INSERT INTO durable.run (id, uid, status, created_at, updated_at, workflow, queue, key, version, labels, error,
	epoch, inbox, priority, held, spared, route, executor, parent_uid, started_by, detail, input)
SELECT lpad(to_hex(n), 32, '0')::uuid, 'run-' || md5(n::text), status, created_at,
	created_at + CASE WHEN n % 7 = 0 THEN n * 7919 % 14400 WHEN n % 9001 = 0 THEN -60 ELSE n % 6 END * interval '1s',
	CASE WHEN rare THEN 'Rare' ELSE 'Flow' || n % 3 END, 'default',
	CASE WHEN rare THEN 'rare' WHEN early THEN 'early' WHEN n % 4 = 0 THEN 'key' || n % 1000 ELSE '' END,
	CASE WHEN rare THEN 'rare' WHEN early THEN 'early' ELSE 'v' || n * 20 / $1::int END,
	CASE WHEN rare THEN '{"all":"yes","tenant":"rare"}' WHEN early THEN '{"all":"yes","tenant":"early"}' WHEN n % 16 = 0 THEN '{"all":"yes"}' ELSE '' END,
	CASE WHEN status = 'failed' THEN '{"code":"' || CASE WHEN rare THEN 'RARE' WHEN early THEN 'EARLY' ELSE 'BUSY' END || '","message":"","step":""}' ELSE '' END,
	2, 0, 0, false, false, '', '', '', '', '', repeat('0', 100)
FROM generate_series(1, $1::bigint) AS n, LATERAL (SELECT n % 10007 = 1 AS rare, n < $1::int / 5 AS early, $2::timestamptz + n * interval '1s' AS created_at,
	coalesce((ARRAY['waiting', 'failed', 'waiting', 'queued'])[n % 10 + 1], 'completed') AS status) AS run`

func TestMain(m *testing.M) { pgtest.Main(m) }

func openFull(t *testing.T, runs int) *Store {
	config, schema := pgtest.Pool(t).Config(), pgtest.Schema(t)
	require.NoError(t, Migrate(t.Context(), config, schema, slog.New(slog.DiscardHandler)))
	s, err := Open(t.Context(), config, Options{Schema: schema, Connections: MinConnections, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { s.Close(t.Context()) })
	_, err = s.pool.Exec(t.Context(), s.schema.qualify(manyRuns), runs, firstStart)
	require.NoError(t, err)
	_, err = s.pool.Exec(t.Context(), s.schema.qualify("VACUUM ANALYZE durable.run, durable.label"))
	require.NoError(t, err)
	return s
}

// work is how many blocks the statement for a page touches.
func work(t *testing.T, s *Store, query store.ListQuery) (blocks int) {
	type explained struct {
		Plans []struct {
			Plan struct {
				Hit  int `json:"Shared Hit Blocks"`
				Read int `json:"Shared Read Blocks"`
			}
		} `db:"QUERY PLAN"`
	}
	statement := search.List(query, true)
	statement.Text = search.Heading + "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) " + statement.Text
	rows, err := find[explained](t.Context(), s, query, statement)
	require.NoError(t, err)
	return rows[0].Plans[0].Plan.Hit + rows[0].Plans[0].Plan.Read
}

// With DURABLE_TEST_FULL_SIZE set it has two million runs, and -v shows the times.
func TestAPageOfAnySearchReadsLittleWhetherFewRunsMatchOrMany(t *testing.T) {
	t.Parallel()
	size, fullSize := 60_000, os.Getenv("DURABLE_TEST_FULL_SIZE") != ""
	if fullSize {
		size = 2_000_000
	}
	s := openFull(t, size)
	at := func(part float64) time.Time { return firstStart.Add(time.Duration(part*float64(size)) * time.Second) }
	type filter = durabletype.Filter
	open, ended := []durabletype.Status{"queued", "running", "waiting", store.Stalled}, []durabletype.Status{"completed", "failed", "cancelled"}
	var all []store.Run
	if !fullSize {
		var err error
		all, err = s.List(t.Context(), store.ListQuery{Filter: filter{Statuses: slices.Concat(open, ended), Limit: size}})
		require.NoError(t, err)
		require.Len(t, all, size)
	}
	for name, f := range map[string]filter{
		"no filter": {}, "rare workflow": {Workflow: "Rare"}, "common workflow": {Workflow: "Flow1"}, "unserved": {Unserved: true},
		"rare label": {Labels: map[string]string{"tenant": "rare"}}, "early label": {Labels: map[string]string{"tenant": "early"}},
		"unknown label": {Labels: map[string]string{"tenant": "none"}}, "two labels": {Labels: map[string]string{"all": "yes", "tenant": "rare"}},
		"two common labels": {Labels: map[string]string{"all": "yes", "tenant": "early"}}, "rare key": {Key: "rare"}, "early key": {Key: "early"}, "rare version": {Version: "rare"}, "early version": {Version: "early"},
		"rare code": {ErrorCode: "RARE"}, "early code": {ErrorCode: "EARLY"}, "code and workflow": {ErrorCode: "RARE", Workflow: "Rare"},
		"created early": {CreatedBefore: at(0.2)}, "created late": {CreatedAfter: at(0.9999)}, "created before any": {CreatedBefore: at(0)},
		"created in a moment": {CreatedAfter: firstStart.Add(8999 * time.Second), CreatedBefore: firstStart.Add(9003 * time.Second)},
		"ended early":         {EndedBefore: at(0.2)}, "ended in a moment": {EndedAfter: at(0.5), EndedBefore: at(0.5001)},
	} {
		var took time.Duration
		blocks, found := 0, 0
		for _, statuses := range [][]durabletype.Status{open, ended} {
			query := store.ListQuery{Filter: f, OldestFirst: !statuses[0].Ended()}
			if query.Statuses, query.Limit = statuses, 51; f.ErrorCode != "" {
				query.Codes, query.Statuses = []string{f.ErrorCode, store.SealedCode}, ended[1:]
			}
			if f.Unserved {
				query.Serving = []durabletype.Executor{{Queues: []string{"default"}, Workflows: []string{"Flow0", "Flow1", "Flow2"}}}
			}
			if query.OldestFirst && (f.OnlyEnded() || f.ErrorCode != "") || !query.OldestFirst && f.Unserved {
				continue
			}
			began := time.Now()
			page, err := s.List(t.Context(), query)
			require.NoError(t, err, name)
			took, blocks, found = took+time.Since(began), blocks+work(t, s, query), found+len(page)
			if !fullSize {
				agreesWith(t, s, all, query, name)
			}
		}
		t.Logf("%-20s %3d runs, %5d blocks, %s", name, found, blocks, took.Round(100*time.Microsecond))
		// The bound is the same at either size.
		assert.Less(t, blocks, 2500, name)
	}
	expired := store.ListQuery{Filter: filter{Statuses: ended[:1], Limit: 1000}, AnyOrder: true, EndedAgo: time.Hour, ExceptWorkflows: []string{"Flow0", "Flow1", "Flow2"}}
	assert.Less(t, work(t, s, expired), 2500, "retention walks past the runs that it keeps")
}

// agreesWith checks two pages and a count against the library's own account of the filter.
func agreesWith(t *testing.T, s *Store, all []store.Run, query store.ListQuery, name string) {
	var want []*store.Run
	for i := range all {
		if run := &all[i]; slices.Contains(query.Statuses, run.Status) && query.Matches(new(run.Summary())) && (!query.Unserved || run.Workflow == "Rare") &&
			(query.ErrorCode == "" || string(run.Failure) == `{"code":"`+query.ErrorCode+`","message":"","step":""}`) {
			want = append(want, run)
		}
	}
	if query.OldestFirst {
		slices.SortFunc(want, func(a, b *store.Run) int { return cmp.Compare(a.CreatedAt.Unix(), b.CreatedAt.Unix()) })
	}
	counting := query
	counting.Limit = 0
	groups, err := s.Count(t.Context(), counting, durabletype.ByVersion)
	require.NoError(t, err, name)
	total := 0
	for _, group := range groups {
		total += group.Runs
	}
	assert.Equal(t, len(want), total, name)
	for range 2 {
		page, err := s.List(t.Context(), query)
		require.NoError(t, err, name)
		require.Len(t, page, min(query.Limit, len(want)), name)
		for i, run := range page {
			require.Equal(t, want[i].UID, run.UID, name)
			query.AfterTime, query.AfterID = query.TimeOf(&run.Row), run.ID
		}
		want = want[len(page):]
	}
}
