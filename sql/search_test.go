package sql

import (
	"cmp"
	"log/slog"
	"maps"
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
	CASE WHEN rare THEN 'Rare' ELSE 'Flow' || n % 3 END, CASE WHEN rare THEN 'rare' ELSE 'default' END,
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

// blocksOf is how many blocks a statement touches.
func blocksOf(t *testing.T, s *Store, query store.ListQuery, statement search.Statement) int {
	type explained struct {
		Plans []struct {
			Plan struct {
				Hit  int `json:"Shared Hit Blocks"`
				Read int `json:"Shared Read Blocks"`
			}
		} `db:"QUERY PLAN"`
	}
	statement.Text = search.Heading + "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) " + statement.Text
	rows, err := find[explained](t.Context(), s, query, statement)
	require.NoError(t, err)
	return rows[0].Plans[0].Plan.Hit + rows[0].Plans[0].Plan.Read
}

// work is how many blocks a page touches or, for a query with no limit, a count.
func work(t *testing.T, s *Store, query store.ListQuery) (blocks int) {
	var sizes []search.Size
	if statement, needed := search.Sizes(query); needed {
		asPage := store.ListQuery{Filter: durabletype.Filter{Limit: 1}}
		var err error
		sizes, err = find[search.Size](t.Context(), s, asPage, statement)
		require.NoError(t, err)
		blocks = blocksOf(t, s, asPage, statement)
	}
	if query.Limit == 0 {
		return blocks + blocksOf(t, s, query, search.Count(query, sizes, durabletype.ByWorkflow))
	}
	return blocks + blocksOf(t, s, query, search.List(query, sizes, true))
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
	tenant := func(name string) map[string]string { return map[string]string{"tenant": name} }
	everyone, failed := map[string]string{"all": "yes"}, []durabletype.Status{"failed"}
	alone := map[string]filter{
		"no filter": {}, "rare workflow": {Workflow: "Rare"}, "common workflow": {Workflow: "Flow1"}, "unserved": {Unserved: true}, "rare queue": {Queue: "rare"},
		"rare label": {Labels: tenant("rare")}, "early label": {Labels: tenant("early")},
		"unknown label": {Labels: tenant("none")}, "two labels": {Labels: map[string]string{"all": "yes", "tenant": "rare"}},
		"two common labels": {Labels: map[string]string{"all": "yes", "tenant": "early"}}, "rare key": {Key: "rare"}, "early key": {Key: "early"}, "rare version": {Version: "rare"}, "early version": {Version: "early"},
		"rare code": {ErrorCode: "RARE"}, "early code": {ErrorCode: "EARLY"}, "code and workflow": {ErrorCode: "RARE", Workflow: "Rare"},
		"created early": {CreatedBefore: at(0.2)}, "created late": {CreatedAfter: at(0.9999)}, "created before any": {CreatedBefore: at(0)},
		"created in a moment": {CreatedAfter: firstStart.Add(8999 * time.Second), CreatedBefore: firstStart.Add(9003 * time.Second)},
		"ended early":         {EndedBefore: at(0.2)}, "ended in a moment": {EndedAfter: at(0.5), EndedBefore: at(0.5001)},
	}
	searches := map[string]filter{
		"failed lately":                  {Statuses: failed, EndedAfter: at(0.9999)},
		"failed, created late":           {Statuses: failed, CreatedAfter: at(0.9999)},
		"failed, rare label":             {Statuses: failed, Labels: tenant("rare")},
		"failed, early label":            {Statuses: failed, Labels: tenant("early")},
		"open, rare version":             {Statuses: open, Version: "rare"},
		"stalled, common label":          {Statuses: []durabletype.Status{store.Stalled}, Labels: everyone},
		"unserved, common label":         {Unserved: true, Labels: everyone},
		"common code, rare workflow":     {ErrorCode: "BUSY", Workflow: "Rare"},
		"rare code, common workflow":     {ErrorCode: "RARE", Workflow: "Flow1"},
		"common code and workflow":       {ErrorCode: "BUSY", Workflow: "Flow1"},
		"common code, rare key":          {ErrorCode: "BUSY", Key: "rare"},
		"common code, rare label":        {ErrorCode: "BUSY", Labels: tenant("rare")},
		"rare code, common label":        {ErrorCode: "RARE", Labels: everyone},
		"rare version, common label":     {Version: "rare", Labels: everyone},
		"rare key, common label":         {Key: "rare", Labels: everyone},
		"rare workflow, early key":       {Workflow: "Rare", Key: "early"},
		"rare prefix":                    {UIDPrefix: "run-000"},
		"rare prefix, common label":      {UIDPrefix: "run-0000", Labels: everyone},
		"rare prefix, common workflow":   {UIDPrefix: "run-0000", Workflow: "Flow1"},
		"common prefix, rare label":      {UIDPrefix: "run-", Labels: tenant("rare")},
		"common prefix and workflow":     {UIDPrefix: "run-", Workflow: "Flow1"},
		"common label, created late":     {Labels: everyone, CreatedAfter: at(0.9999)},
		"common label, created early":    {Labels: everyone, CreatedBefore: at(0.0001)},
		"rare label, created early":      {Labels: tenant("rare"), CreatedBefore: at(0.5)},
		"common code, created late":      {ErrorCode: "BUSY", CreatedAfter: at(0.9999)},
		"common code, created early":     {ErrorCode: "BUSY", CreatedBefore: at(0.2001)},
		"common workflow, created late":  {Workflow: "Flow1", CreatedAfter: at(0.9999)},
		"common workflow, created early": {Workflow: "Flow1", CreatedBefore: at(0.0001)},
	}
	maps.Copy(searches, alone)
	for name, f := range searches {
		var took time.Duration
		blocks, found, counting := 0, 0, 0
		for _, statuses := range [][]durabletype.Status{open, ended} {
			query := store.ListQuery{Filter: f, OldestFirst: !statuses[0].Ended()}
			query.Limit, query.Statuses = 51, slices.DeleteFunc(slices.Clone(statuses), func(status durabletype.Status) bool {
				return f.Statuses != nil && !slices.Contains(f.Statuses, status) || status.Ended() && f.Unserved || !status.Ended() && f.OnlyEnded() ||
					f.ErrorCode != "" && status != "failed" && status != "cancelled" && status != store.Stalled
			})
			if len(query.Statuses) == 0 {
				continue
			}
			if f.ErrorCode != "" {
				query.Codes = []string{f.ErrorCode, store.SealedCode}
			}
			if f.Unserved {
				query.Serving = []durabletype.Executor{{Queues: []string{"default"}, Workflows: []string{"Flow0", "Flow1", "Flow2"}}}
			}
			began := time.Now()
			page, err := s.List(t.Context(), query)
			require.NoError(t, err, name)
			took, blocks, found = took+time.Since(began), blocks+work(t, s, query), found+len(page)
			if !fullSize {
				agreesWith(t, s, all, query, name)
			}
			query.Limit = 500
			if page, err = s.List(t.Context(), query); len(page) < query.Limit {
				query.Limit = 0
				counting += work(t, s, query)
			}
			require.NoError(t, err, name)
		}
		t.Logf("%-30s %3d runs, %5d blocks, %s; %5d to count those that are few", name, found, blocks, took.Round(100*time.Microsecond), counting)
		// The bounds are the same at either size.
		bound := 7000
		if _, isAlone := alone[name]; isAlone {
			bound = 2500
		}
		assert.Less(t, blocks, bound, name)
		assert.Less(t, counting, bound, "a count of "+name)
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
