package walker

import (
	"errors"
	"slices"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
)

// AwaitTurn names what a host records while a run waits for a turn. It is no step of the entry.
const AwaitTurn = "await_turn"

// ErrLate says that a turn did not come in time.
var ErrLate = errors.New("the turn did not come in time")

// passInTurn waits for the turn that was asked for last, and passes the steps that it covers, which are the first of steps.
// If the turn doesn't come, the run has an outcome by which those steps are skipped.
func (w *walk) passInTurn(steps []catalog.StepInfo) error {
	depth := w.turnsHeld
	turn := w.Turns[depth]
	last := slices.IndexFunc(steps, func(step catalog.StepInfo) bool { return step.Name == w.entry.CurrentName(turn.Through) })
	var err error
	if last >= 0 && w.due(steps[0]) {
		err = w.host.Hold(turn, func() error {
			w.turnsHeld++
			return w.pass(steps[:last+1])
		})
	}
	if errors.Is(err, ErrLate) {
		w.record(steps[0], stepcall.Reply{Failure: catalog.Failure(catalog.CodeTimeout, "%s", turn.Late)})
	} else if err = w.interrupted(err, steps[0].Name); err != nil {
		return err
	}
	w.Turns, w.turnsHeld = w.Turns[:depth], depth
	return nil
}
