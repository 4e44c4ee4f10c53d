package catalog

import (
	"context"
	"encoding/json"
)

// Again ends one call of a long step, and has its Run called again with state, perhaps on another worker. A part, unless
// nil, is recorded once and added to [PartsOf], so that the state need not grow. Should the run be cancelled before
// the step has ended, the state is the step's value.
//
// For an AtMostOnce step, each such call is made at most once.
func Again(state, part any) (Answer, error) {
	return Answer{Again: true, Value: state, Part: part}, nil
}

// PartsOf returns the parts that a step has recorded with [Again], in order.
func PartsOf[T any](call *Call, step string) ([]T, error) {
	parts := make([]T, len(call.Parts[step]))
	for i, raw := range call.Parts[step] {
		var err error
		if parts[i], err = unmarshalStored[T](raw, "a part of step "+step); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// Partial is [Result] for an OnFailure step: callers are shown the value, although the run did not complete.
func Partial(value any) (Answer, error) {
	return Answer{Value: value, IsResult: true, Partial: true}, nil
}

// Facilities are what an engine offers a long step.
type Facilities struct {
	// Stopping is closed when the worker begins to stop. A step that answers [Again] is then handed over at once.
	Stopping <-chan struct{}
	// Emit adds items to one of the run's streams. It is nil on an engine that has none.
	Emit func(ctx context.Context, stream string, items ...json.RawMessage) error
	// MaxCarried, unless zero, bounds the run's arguments and all its values and parts together, in bytes once compressed.
	MaxCarried int
}
