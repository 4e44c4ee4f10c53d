package durabletype

import "time"

// SignalCheck holds the facts that decide, on every engine, whether a run takes a signal.
type SignalCheck struct {
	Name string
	// Once is set for a signal that a run takes only one of, and AlreadySent if the run has had that one.
	Once, AlreadySent bool
	// Before, if set, is the time from which the signal is refused.
	Before, Now time.Time
	// RunEnding is set once the run has accepted a cancel, or is past the point where it could.
	RunEnding, RunEnded bool
}

// Refusal returns why the run can't take the signal, or nil. Limits on size are each engine's own.
func (c SignalCheck) Refusal() error {
	switch {
	case c.RunEnded:
		return ErrEnded
	case c.Once && c.AlreadySent:
		return ErrSignalClosed.Withf("the run already has its %q signal", c.Name)
	case c.Once && c.RunEnding:
		return ErrSignalClosed.Withf("the run is ending, and can no longer act on %q", c.Name)
	case !c.Before.IsZero() && !c.Now.Before(c.Before):
		return ErrSignalClosed.Withf("the time for %q ended at %s", c.Name, c.Before.UTC().Format(time.RFC3339))
	}
	return nil
}
