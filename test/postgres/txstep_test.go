package postgres

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/recovery"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestATxStepThatSpoilsItsConnectionFailsAndDoesNotLoop(t *testing.T) {
	r := parallel(t)
	var tally rig.Tally
	spoiling := durable.Workflow[string, int]{Name: "Spoiling"}
	r.Worker(spoiling.Handle(func(ctx durable.Context, how string) (int, error) {
		return durable.TxStep(ctx, "step", func(ctx context.Context, tx pgx.Tx) (_ int, err error) {
			switch tally.Add(how); how {
			case "own timeout":
				ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
				defer cancel()
				_, err = tx.Exec(ctx, "SELECT pg_sleep(60)")
			case "open rows":
				rows, _ := tx.Query(ctx, "SELECT generate_series(1, 3)")
				rows.Next()
			case "killed":
				_, err = tx.Exec(ctx, "SELECT pg_terminate_backend(pg_backend_pid())")
			}
			return 0, err
		})
	}))
	for how, code := range map[string]error{"own timeout": durable.ErrFailed, "open rows": durable.ErrMisuse} {
		rig.Failure(r, rig.Start(r, spoiling, how, how), code)
	}
	_ = rig.Stall(r, rig.Start(r, spoiling, "killed", "killed"), durable.ErrQuarantined)
	assert.Equal(t, map[string]int{"own timeout": 1, "open rows": 1, "killed": recovery.MaxCrashes}, tally.All())
}

func TestATxStepsResultHoldsNothingOfAnAttemptWhoseCommitFailed(t *testing.T) {
	r := parallel(t)
	attempts := durable.Workflow[int, map[string]bool]{Name: "Attempts"}
	r.Worker(attempts.Handle(func(ctx durable.Context, _ int) (map[string]bool, error) {
		return durable.TxStep(ctx, "step", func(ctx context.Context, tx pgx.Tx) (_ map[string]bool, err error) {
			if durable.StepAttempt(ctx) == 1 {
				_, err = tx.Exec(ctx, "CREATE TEMP TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO once VALUES (1), (1)")
			}
			return map[string]bool{fmt.Sprint(durable.StepAttempt(ctx)): true}, err
		}, durable.Retry(durable.RetryPolicy{Attempts: 2, Delay: time.Millisecond}))
	}))
	assert.Equal(t, map[string]bool{"2": true}, rig.Result(r, rig.Start(r, attempts, "", 0)))
}
