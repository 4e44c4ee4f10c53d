// Package steps says what a step is, calls its function once, and decides whether and when it is called again.
package steps

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Step is a function whose outcome is recorded.
type Step struct {
	Name string
	Run  host.StepFunc
	// Retry is nil for a single attempt.
	Retry *durabletype.RetryPolicy
	// Timeout bounds each attempt's context.
	Timeout time.Duration
	// TotalTimeout bounds all attempts and the waits between them, and ProgressTimeout an attempt's time between two saves.
	TotalTimeout, ProgressTimeout time.Duration
	AtMostOnce                    bool
	// IgnoresCancel has the step go on after a cancel.
	IgnoresCancel bool
	// Begin, if set, opens a transaction for each attempt, which the step's record then joins.
	Begin host.BeginTx
	Edit
}

// Check refuses options that make no sense together.
func (s *Step) Check() error {
	switch p := s.Retry; {
	case s.Was != nil && s.Added:
		return durabletype.ErrInvalid.Withf("step %q can't both be new and have had another name", s.Name)
	case min(s.Timeout, s.TotalTimeout, s.ProgressTimeout) < 0:
		return durabletype.ErrInvalid.Withf("step %q has a negative timeout", s.Name)
	case s.Begin != nil && s.AtMostOnce:
		return durabletype.ErrInvalid.Withf("step %q is transactional, so it already takes effect exactly once", s.Name)
	case s.TotalTimeout > 0 && s.AtMostOnce:
		return durabletype.ErrInvalid.Withf("step %q runs at most once, so give it Timeout and not TotalTimeout", s.Name)
	case p != nil && s.AtMostOnce:
		return durabletype.ErrInvalid.Withf("step %q can't both be retried and run at most once", s.Name)
	case p != nil && (p.Attempts < 0 || p.Delay < 0 || p.MaxDelay < 0 || p.Factor != 0 && !(p.Factor >= 1)):
		return durabletype.ErrInvalid.Withf("the retry policy of step %q has a negative field, or a factor below 1", s.Name)
	}
	return nil
}

// Edit is what the code says of how an operation has changed since runs that are still open began.
type Edit struct {
	// Was is what it was called, if it was renamed or moved.
	Was *Former
	// Added says that it is new, and no other under a new name.
	Added bool
}

// Former is a step's or a branch's former name.
type Former = journal.Former

// Call runs the step's function, and leaves its result in record and, decoded, in out.
func (s *Step) Call(ctx context.Context, config *host.Config, call durabletype.StepCall, record *store.Record, out any) (err error) {
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, durabletype.ErrTimeout)
		defer cancel()
	}
	if s.ProgressTimeout > 0 {
		var stop func()
		ctx, stop = watchProgress(ctx, s.ProgressTimeout)
		defer stop()
	}
	if observer := config.Observer; observer != nil {
		var report func(error)
		ctx, report = observer.Step(ctx, call.Run, s.Name)
		defer func() { report(err) }()
	}
	if config.Interceptors.Step.Empty() {
		return s.call(ctx, config, record, out)
	}
	var own error
	err = config.Interceptors.Step.Do(ctx, call, func(ctx context.Context) error { own = s.call(ctx, config, record, out); return own })
	if s.Begin != nil && own != nil {
		return &host.Intercepted{Given: err, Own: own}
	}
	return err
}

func (s *Step) call(ctx context.Context, config *host.Config, record *store.Record, out any) (err error) {
	var result any
	began := time.Now()
	err = failure.Catch(func() (err error) {
		if config.Intercept != nil {
			result, err = config.Intercept(ctx, s.Name, s.Run)
		} else {
			result, err = s.Run(ctx)
		}
		return err
	})
	record.Took = time.Since(began)
	if err == nil {
		// The first execution, too, sees only what comes back out of the stored form.
		if record.Value, err = config.Coder.Encode(result); err == nil {
			err = config.Coder.Decode(record.Value, out)
		}
		err = failure.Refuse(err)
	} else if _, refused := errors.AsType[failure.Refusal](err); !refused && endedBy(ctx, errNoProgress) {
		err = durabletype.ErrTimeout.Withf("saved no progress for %s: %v", s.ProgressTimeout, err)
	} else if !refused && endedBy(ctx, durabletype.ErrTimeout) {
		err = durabletype.ErrTimeout.Withf("timed out after %s: %v", s.Timeout, err)
	}
	return err
}
