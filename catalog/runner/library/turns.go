package library

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable"
)

var (
	turns = durable.Lock{Name: "turn"}
	// standBack spaces the tries of a run that got the lock ahead of one which was accepted earlier.
	standBack = catalog.Retry{Delay: 10 * time.Millisecond, MaxDelay: 2 * time.Second}
)

// Hold takes a lock. That is granted in the order of asking, so a run that is in a line gives it up again for as long
// as an earlier run has the line's label. durable.OneAtATime would keep the turn through the Ending steps, however long
// they are retried, and would let no waiting run time out.
func (h *walkHost) Hold(turn catalog.Turn, section func() error) error {
	ordered := turn.Key == h.line
	for tries := 1; ; tries++ {
		timeout := durable.Forever
		if !turn.Until.IsZero() {
			timeout = max(turn.Until.Sub(h.ctx.Now()), 0)
		}
		entered := false
		err := turns.Hold(h.ctx, turn.Key, timeout, func(durable.Context) (err error) {
			if entered = !ordered; ordered {
				entered, err = durable.Step(h.ctx, walker.AwaitTurn, h.isFirstInLine, untilDone)
			}
			if !entered {
				return err
			}
			if err := section(); err != nil || !ordered {
				return err
			}
			return h.leaveLine()
		})
		switch {
		case !entered && (errors.Is(err, durable.ErrTimeout) || err == nil && timeout == 0):
			return walker.ErrLate
		case entered || err != nil:
			return err
		}
		if err := durable.Sleep(h.ctx, standBack.Backoff(tries)); err != nil {
			return err
		}
	}
}

// isFirstInLine passes over runs that can't come for their turn, because they are paused or stalled.
func (h *walkHost) isFirstInLine(ctx context.Context) (bool, error) {
	open := durable.Filter{
		Labels: map[string]string{catalog.LineLabel: h.line}, Statuses: []durable.Status{durable.Queued, durable.Running, durable.Waiting}, Limit: 2,
	}
	for run, err := range allRuns(ctx, durable.StepClient(ctx), open) {
		switch {
		case err != nil || run.UID == h.uid:
			return err == nil, err
		case run.Stalled == nil && !run.Paused:
			return false, nil
		}
	}
	return true, nil
}

func (h *walkHost) leaveLine() error {
	if h.line == "" {
		return nil
	}
	h.line = ""
	return h.ctx.SetLabels(map[string]string{catalog.LineLabel: ""})
}
