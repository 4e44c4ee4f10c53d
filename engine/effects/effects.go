// Package effects has the operations by which workflow code changes runs, its own or others, and what its ending does to its children.
package effects

import (
	"cmp"
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// Change is made to a locked run together with a record. It calls write once, unless it changes nothing.
type Change = func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage

// Claim is how an effect writes, on condition that the run is still its execution's own.
type Claim struct {
	// Context ends with the claim.
	Context context.Context
	Runner  *transition.Runner
	// PrepareStart checks a start, and encodes its input.
	PrepareStart func(store.Start) (*store.Insert, error)
	Write        func(size int, next transition.RunStage) error
	AppendWith   func(record *store.Record, size int, change Change) (interrupted bool, err error)
	// Stub is [host.Config.Intercept].
	Stub func(ctx context.Context, step string, run host.StepFunc) (any, error)
}

// Effect is the type of the host.Effect of each operation here.
type Effect func(c Claim, record *store.Record) (interrupted bool, err error)

// together is the effect of a transition of roughly size bytes that commits with its record.
// It may leave a result in outcome. A refusal is the operation's final outcome, and any other error is returned with nothing written.
func together(size int, change func(t *transition.Txn, r *transition.Run, outcome *store.Outcome) (transition.Stage, error)) Effect {
	return func(c Claim, record *store.Record) (bool, error) {
		var unwritten error
		phase := record.Phase
		interrupted, err := c.AppendWith(record, size, func(t *transition.Txn, r *transition.Run, write func(store.Outcome)) transition.Stage {
			unwritten, record.Phase = nil, phase
			var outcome store.Outcome
			var follow func(transition.Stage, error) transition.Stage
			follow = func(next transition.Stage, err error) transition.Stage {
				switch refusal, refused := errors.AsType[*durabletype.Error](err); {
				case refused:
					record.Phase = store.PhaseDone
					write(t.Failed(refusal))
				case errors.Is(err, transition.ErrBusy):
					return func(*transition.Txn) (transition.Stage, error) { return nil, err }
				case err != nil:
					unwritten = err
				case next != nil:
					return func(t *transition.Txn) (transition.Stage, error) { return follow(next(t)), nil }
				default:
					write(outcome)
				}
				return nil
			}
			return follow(change(t, r, &outcome))
		})
		return interrupted, cmp.Or(err, unwritten)
	}
}
