package postgres

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var items = durable.Stream[int]{Name: "items"}

func appendItems(ctx durable.Context, n int) (int, error) {
	return n, items.Append(ctx, make([]int, n)...)
}

// onEachItem has the database run a statement for each stream item that is stored. The sequence calls counts them.
func onEachItem(r *rig.Rig, statement string) {
	exec(r, `CREATE SEQUENCE @.calls; GRANT ALL ON @.calls TO PUBLIC;
		CREATE FUNCTION @.hinder() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('@.calls'); `+statement+`; RETURN NEW; END $$;
		CREATE TRIGGER hinder BEFORE INSERT ON @.post FOR EACH ROW EXECUTE FUNCTION @.hinder()`)
}

func TestAWriteTooLargeForTheRolesStatementTimeoutGetsThrough(t *testing.T) {
	r := parallel(t)
	pool, _ := owningRole(r, "statement_timeout = '500ms'")
	workerOn(r, pool, flow.Handle(appendItems), child.Handle(double))
	large := rig.Start(r, flow, "large", 200_000)
	assert.Equal(t, 2, rig.Result(r, rig.Start(r, child, "", 1)))
	rig.Result(r, large)
	assert.Equal(t, 200_000, count(r, "@.post"))
}

func TestASmallWriteTooSlowForTheRolesStatementTimeoutGetsThrough(t *testing.T) {
	r := parallel(t)
	pool, _ := owningRole(r, "statement_timeout = '500ms'")
	onEachItem(r, "PERFORM pg_sleep(0.6)")
	workerOn(r, pool, flow.Handle(appendItems))
	assert.Equal(t, 1, rig.Result(r, rig.Start(r, flow, "", 1)))
}

func TestAWriteThatTheDatabaseRefusesHoldsUpOnlyItsRun(t *testing.T) {
	r := parallel(t)
	pool, _ := owningRole(r)
	onEachItem(r, "RAISE 'not this one'")
	worker := workerOn(r, pool, flow.Handle(appendItems), child.Handle(double))
	stuck := rig.Start(r, flow, "stuck", 1)
	r.Eventually("the write was tried", func() bool { return count(r, "@.calls WHERE is_called") == 1 })
	assert.Equal(t, 2, rig.Result(r, rig.Start(r, child, "", 1)))
	assert.NoError(t, worker.Health(r.Ctx).Database)
	exec(r, "DROP TRIGGER hinder ON @.post")
	assert.Equal(t, 1, rig.Result(r, stuck))
}

func TestHealthTellsWhileWritesDoNotGetThrough(t *testing.T) {
	t.Parallel()
	for name, right := range map[string]string{"records": "INSERT ON @.journal", "runs": "UPDATE ON @.run"} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t)
			pool, role := owningRole(r)
			worker := workerOn(r, pool, flow.Handle(double))
			require.NoError(t, worker.Health(r.Ctx).Database)
			exec(r, "REVOKE "+right+" FROM "+role)
			r.Eventually("health says why", func() bool {
				ctx, cancel := context.WithTimeout(r.Ctx, time.Second)
				defer cancel()
				err := worker.Health(ctx).Database
				require.Error(t, err)
				return strings.Contains(err.Error(), "permission denied")
			})
			exec(r, "GRANT "+right+" TO "+role)
			assert.NoError(t, worker.Health(r.Ctx).Database)
		})
	}
}
