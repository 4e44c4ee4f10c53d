package upgrade

import (
	"context"
	_ "embed"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
)

//go:embed testdata/32aa618.sql
var dump string

const patience = 2 * time.Minute

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// site is a database that holds the dump.
type site struct {
	Code
	t       *testing.T
	ctx     context.Context
	version string
}

func load(t *testing.T) *site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	pool := pgtest.PoolAt(t, pgtest.Database(t))
	_, err := pool.Exec(ctx, dump)
	require.NoError(t, err)
	return &site{Code{Stage: Today, Pool: pool}, t, ctx, "upgraded"}
}

func (s *site) config(workflows []durable.Handler) durable.Config {
	codec, err := durable.NewAESCodec(Key)
	require.NoError(s.t, err)
	return durable.Config{
		Workflows: workflows, Codec: codec, Version: s.version, Logger: slog.New(slog.NewTextHandler(s.t.Output(), nil)),
		Queues:    map[string]durable.Queue{"default": {}, "limited": {Limits: durable.Limits{Concurrency: 1}}, "unserved": {}, "deadly": {}, "secret": {}},
		Heartbeat: 500 * time.Millisecond, DeadAfter: 4 * time.Second,
	}
}

// deploy migrates the database, and starts a worker.
func (s *site) deploy(workflows []durable.Handler) *durable.Client {
	client, err := durable.New(s.ctx, s.Pool, s.config(workflows))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { client.Stop(context.Background()) })
	return client
}

func (s *site) result(client *durable.Client, uid string) (string, error) {
	run, err := client.Describe(s.ctx, uid)
	require.NoError(s.t, err, uid)
	return Flow(run.Workflow).Run(client, uid).Result(s.ctx)
}

func (s *site) column(query string) []string {
	rows, _ := s.Pool.Query(s.ctx, query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(s.t, err)
	return values
}

func TestCheckReplayFindsThatAllFitAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := load(t)
	const everything = "SELECT schema_to_xml(name, true, false, '')::text FROM unnest('{durable,public}'::name[]) AS name"
	before, open := s.column(everything), s.column("SELECT uid FROM durable.run WHERE status IN ('queued', 'running', 'waiting')")

	report, err := durable.CheckReplay(s.ctx, s.Pool, s.config(s.Handlers()), nil)
	require.NoError(t, err)
	assert.Equal(t, len(open), report.Runs)
	for _, group := range report.Groups {
		if slices.Equal(group.Examples, []string{"unpatched"}) {
			assert.Equal(t, `needs the old way at Patched("extra")`, group.Reason)
			continue
		}
		assert.Equal(t, durable.Fits, group.Outlook, "%v: %s: %v", group.Examples, group.Reason, group.Cause)
	}
	assert.Equal(t, before, s.column(everything))
}

func TestEveryRunCarriesOn(t *testing.T) {
	t.Parallel()
	s := load(t)
	stored, scheduled := s.column("SELECT uid FROM durable.run"), s.column("SELECT uid FROM durable.run WHERE started_by = 'schedule'")[0]
	client := s.deploy(s.Handlers())

	for uid, cause := range map[string]error{
		"failed": durable.ErrFailed, "panicked": durable.ErrPanic, "mismatched": durable.ErrMismatch, "quarantined": durable.ErrQuarantined,
	} {
		_, err := s.result(client, uid)
		require.ErrorIs(t, err, cause, uid)
		require.NotErrorIs(t, err, durable.ErrStalled, "an ending is final")
		require.NoError(t, client.Retry(s.ctx, uid), uid)
	}
	require.ErrorIs(t, client.Cancel(s.ctx, "settled", "too late"), durable.ErrEnded)
	for _, uid := range []string{
		"waiting", "in-time", "settled", "unread", "publishing", "branches", "racing", "parent-open", "branch-panic",
		"patched", "unpatched", "continues", "forked", "retried", "encrypted", scheduled,
	} {
		require.NoError(t, Note.Send(s.ctx, client, uid, "late"), uid)
	}
	completes := map[string]string{
		"completed": "a z", "queued": "a z", "delayed": "a z", "held": "a z",
		"running": "a b z", "at-most-once": "a MAY_HAVE_RUN z", "progress": "a halfway z",
		"sleeping": "a z", "timing-out": "a TIMEOUT z", "in-time": "a late z", "backing-off": "a b z",
		"waiting": "a b late z", "forked": "a b late z", "encrypted": "a b late z", scheduled: "a b late z",
		"settled": "a late z", "unread": "read late unread-1 unread-2", "publishing": "a late",
		"branches": "a other b late z", "racing": "1 0late z", "branch-panic": "PANIC late z",
		"parent": "a z a b late z z", "parent-ended": "a z", "parent-open": "a b late z",
		"patched": "extra a other b late", "unpatched": "a other b late", "continues": "a b late", "retried": "a b late z",
		"failed": "a b z", "panicked": "a z", "mismatched": "a early z", "quarantined": "a b z",
	}
	checked := []string{"paused", "hibernating", "cancelling", "cancelled"}
	for uid, want := range completes {
		got, err := s.result(client, uid)
		assert.NoError(t, err, uid)
		assert.Equal(t, want, got, uid)
		checked = append(checked, uid)
	}
	assert.ElementsMatch(t, stored, checked)

	assert.Empty(t, s.column("SELECT path FROM calls WHERE path IN ('paused/z', 'hibernating/z', 'unpatched/extra', 'branches/never', 'forked/a')"))
	require.NoError(t, client.Resume(s.ctx, "paused"))
	got, err := s.result(client, "paused")
	require.NoError(t, err)
	assert.Equal(t, "a b early z", got)
	require.NoError(t, client.Cancel(s.ctx, "hibernating", "no longer wanted"))
	for _, uid := range []string{"hibernating", "cancelling", "cancelled"} {
		_, err := s.result(client, uid)
		assert.ErrorIs(t, err, durable.ErrCancelled, uid)
	}
	assert.Len(t, s.column("SELECT path FROM calls WHERE path = 'cancelling/z'"), 1, "it finishes its clean-up")

	s.checkPublished(client)
	s.checkRepeats()
	require.Eventually(t, func() bool {
		schedules, err := client.Schedules(s.ctx)
		return err == nil && len(schedules) == 1 && schedules[0].LastUID > scheduled
	}, patience, 100*time.Millisecond, "the schedule ticks again")
}

func (s *site) checkPublished(client *durable.Client) {
	var items []string
	for item, err := range Output.Read(s.ctx, client, "publishing", 0) {
		require.NoError(s.t, err)
		items = append(items, item.Value)
	}
	assert.Equal(s.t, []string{"one", "two"}, items)
	phase, _, err := Phase.Get(s.ctx, client, "publishing")
	require.NoError(s.t, err)
	assert.Equal(s.t, "done", phase)
}

// checkRepeats counts the calls from before the dump too.
func (s *site) checkRepeats() {
	assert.ElementsMatch(s.t,
		[]string{"running/b 2", "progress/b 2", "cancelling/b 2", "backing-off/b 2", "retried/b 2", "failed/b 2", "quarantined/b 6"},
		s.column("SELECT path || ' ' || count(*) FROM calls GROUP BY path HAVING count(*) > 1"),
		"only steps that had failed, or had lost their worker, are called again")
	assert.Empty(s.t, s.column("SELECT path FROM calls GROUP BY path HAVING count(DISTINCT key) > 1"), "a step keeps its key")
}

func TestUnsafeEditsStallThoughTheRecordsHaveNoDigests(t *testing.T) {
	t.Parallel()
	for uid, c := range map[string]struct {
		edited func(Code) part
		want   string
	}{
		"sleeping": {func(c Code) part { return inOrder(c.step("a"), c.step("z")) }, "a z"},
		"publishing": {func(c Code) part {
			return inOrder(publish("begun"), c.step("a"), emit("added"), emit("one"), hear(Note, durable.Forever), emit("two"), publish("done"))
		}, "a late"},
	} {
		t.Run(uid, func(t *testing.T) {
			t.Parallel()
			s := load(t)
			edited := []durable.Handler{c.edited(s.Code).handler(uid)}
			report, err := durable.CheckReplay(s.ctx, s.Pool, s.config(edited), nil)
			require.NoError(t, err)
			require.Equal(t, 1, report.Stalls)
			assert.Equal(t, []string{uid}, report.Groups[0].Examples)

			const effects = "SELECT path FROM calls UNION ALL SELECT value FROM durable.post ORDER BY 1"
			before, client := s.column(effects), s.deploy(edited)
			if uid == "publishing" {
				require.NoError(t, Note.Send(s.ctx, client, uid, "late"))
			}
			_, err = s.result(client, uid)
			require.ErrorIs(t, err, durable.ErrStalled)
			require.ErrorIs(t, err, durable.ErrMismatch)
			assert.Equal(t, before, s.column(effects))
			client.Stop(s.ctx)

			// Within one executable, only the version tells builds apart.
			s.version = "rolled-back"
			got, err := s.result(s.deploy(s.Handlers()), uid)
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
		})
	}
}
