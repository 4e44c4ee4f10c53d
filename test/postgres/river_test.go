package postgres

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

type likeOurs struct {
	kind string
	Run  string `json:"run"`
}

func (a likeOurs) Kind() string { return a.kind }

// The store writes River's rows and notices itself, so an upgrade of River that changes either must fail here.
func TestOurJobsAndNoticesAreWhatRiversOwnInsertMakes(t *testing.T) {
	r := parallel(t)
	client := r.Client()
	listener, err := r.Pool.Acquire(r.Ctx)
	require.NoError(t, err)
	defer listener.Release()
	_, err = listener.Exec(r.Ctx, `LISTEN "`+r.Schema+`.river_insert"`)
	require.NoError(t, err)
	notice := func() string {
		heard, err := listener.Conn().WaitForNotification(r.Ctx)
		require.NoError(t, err)
		return heard.Payload
	}
	theirs, err := river.NewClient(riverpgxv5.New(r.Pool), &river.Config{Schema: r.Schema})
	require.NoError(t, err)

	_, err = flow.Start(r.Ctx, client, "run", 0, durable.OnQueue("payments"), durable.Prioritize(durable.High))
	require.NoError(t, err)
	ourNotice := notice()
	listed, err := theirs.JobList(r.Ctx, river.NewJobListParams())
	require.NoError(t, err)
	require.Len(t, listed.Jobs, 1)
	ours := listed.Jobs[0]
	args := likeOurs{kind: ours.Kind}
	require.NoError(t, json.Unmarshal(ours.EncodedArgs, &args))
	assert.Equal(t, 1, count(r, "@.run WHERE id = $1 AND job_id = $2 AND updated_at = $3", args.Run, ours.ID, ours.ScheduledAt))

	inserted, err := theirs.Insert(r.Ctx, args, &river.InsertOpts{Queue: "payments", Priority: 2, MaxAttempts: 1})
	require.NoError(t, err)
	var theirFields, ourFields map[string]any
	require.NoError(t, errors.Join(json.Unmarshal([]byte(notice()), &theirFields), json.Unmarshal([]byte(ourNotice), &ourFields)))
	assert.Subset(t, ourFields, theirFields)
	want := inserted.Job
	want.ID, want.CreatedAt, want.ScheduledAt = ours.ID, ours.CreatedAt, ours.ScheduledAt
	assert.ElementsMatch(t, want.Tags, ours.Tags)
	want.Tags = ours.Tags
	assert.Equal(t, want, ours)
}

func TestAClaimDeletesItsJobAndADuplicateDoesNothing(t *testing.T) {
	r := parallel(t)
	var tally rig.Tally
	run := rig.Start(r, flow, "run", 0)
	rig.Start(r, flow, "cancelled", 0)
	require.NoError(t, r.Client().Cancel(r.Ctx, "cancelled", ""))
	assert.Equal(t, 1, count(r, "@.river_job"))
	exec(r, "INSERT INTO @.river_job (args, kind, queue, max_attempts) SELECT args, kind, queue, 1 FROM @.river_job, generate_series(1, 5)")

	r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) { return tally.Add("executions"), nil }))
	assert.Equal(t, 1, rig.Result(r, run))
	r.Eventually("no job is left", func() bool { return count(r, "@.river_job") == 0 })
	assert.Equal(t, 1, tally.Get("executions"))
}

func TestAJobThatWasFetchedAndNeverClaimedIsReplaced(t *testing.T) {
	r := parallel(t)
	run := rig.Start(r, flow, "run", 2)
	exec(r, "UPDATE @.river_job SET state = 'running', attempt = 1, attempted_at = $1, attempted_by = '{gone}'", time.Now().Add(-time.Hour))
	r.Worker(flow.Handle(double))
	assert.Equal(t, 4, rig.Result(r, run))
	assert.Zero(t, count(r, "@.river_job"))
}

func TestARunWhoseJobIsGoneGetsAnother(t *testing.T) {
	r := parallel(t)
	run := rig.Start(r, flow, "run", 2)
	exec(r, "DELETE FROM @.river_job")
	r.Worker(flow.Handle(double))
	assert.Equal(t, 4, rig.Result(r, run))
}

func pileUpDeadJobs(r *rig.Rig) {
	exec(r, `INSERT INTO @.river_job (args, kind, queue, max_attempts)
		SELECT jsonb_build_object('run', gen_random_uuid()), 'spent', 'default', 1 FROM generate_series(1, 70000)`)
	exec(r, "DELETE FROM @.river_job WHERE kind = 'spent'")
}

// A fetch walks past every dead job that it can't skip, so the table's size is what bounds a claim's latency.
func TestTheJobTableStaysSmallUnderChurnWhileAnOldSnapshotHoldsVacuumBack(t *testing.T) {
	r := parallel(t)
	waiting := rig.Start(r, child, "waiting", 3, durable.OnQueue("unpolled"))
	r.Worker(flow.Handle(double))
	snapshot := begin(r)
	_, err := snapshot.Exec(r.Ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM pg_class LIMIT 1")
	require.NoError(t, err)

	for round := range 2 {
		pileUpDeadJobs(r)
		r.Eventually("the dead jobs are gone", func() bool {
			assert.Equal(t, 2*round, rig.Result(r, rig.Start(r, flow, "", round)))
			return count(r, "pg_relation_size('@.river_job') AS size WHERE size < 1000000") == 1
		})
	}
	assert.Equal(t, 1, count(r, "@.river_job JOIN @.run ON run.job_id = river_job.id"), "a live job is kept")
	r.Node(durable.Config{Workflows: []durable.Handler{child.Handle(double)}, Queues: map[string]durable.Queue{"unpolled": {}}})
	assert.Equal(t, 6, rig.Result(r, waiting))
}

func TestARiverThatNeedsAColumnWhichTheSchemaLacksIsRefused(t *testing.T) {
	t.Parallel()
	for _, table := range []string{"river_job", "river_queue"} {
		t.Run(table, func(t *testing.T) {
			r := parallel(t)
			require.NoError(t, durable.Migrate(r.Ctx, r.Pool, r.Schema))
			exec(r, "ALTER TABLE @."+table+" DROP COLUMN metadata")
			err := durable.Migrate(r.Ctx, r.Pool, r.Schema)
			assert.ErrorIs(t, err, durable.ErrInvalid)
			assert.ErrorContains(t, err, "the version of River in this program")
		})
	}
}
