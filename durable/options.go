package durable

import (
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
)

// Option adjusts a call. One that makes no sense for the call is refused with [ErrInvalid].
type Option struct {
	name  string
	verbs []option.Verb
	apply func(*settings)
}

type settings = option.Settings

func gather(v option.Verb, options []Option) (settings, error) {
	if len(options) == 0 {
		return settings{}, nil // Saves an allocation for a step with no options.
	}
	var s settings
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if !slices.Contains(o.verbs, v) {
			return s, ErrInvalid.Withf("the option %s doesn't apply to %s", o.name, v)
		}
		o.apply(&s)
	}
	return s, nil
}

// By records who asked for a start, a signal, a cancel or any repair.
func By(caller string) Option {
	return Option{"By", []option.Verb{option.Start, option.Child, option.Send, option.Stop, option.Retry, option.Repair, option.ExtraRuns, option.CancelRun, option.SendFrom, option.CallFrom}, func(s *settings) { s.By = caller }}
}

// Because records why a run is paused, resumed, retried, accepted or forked, or a schedule is paused, resumed, triggered or backfilled.
func Because(reason string) Option {
	return Option{"Because", []option.Verb{option.Retry, option.Repair, option.ExtraRuns}, func(s *settings) { s.Reason = reason }}
}

// Redo names the failed operations that [Client.Retry] is to do again, as its refusal lists them.
// With no names, it does none again.
func Redo(names ...string) Option {
	return Option{"Redo", []option.Verb{option.Retry}, func(s *settings) { s.Redo = append(append([]string{}, s.Redo...), names...) }}
}

// Timeout bounds each attempt of a step, through its context. On a start it sets the run's deadline,
// counted from the start: the run is then cancelled, with [ErrDeadline].
func Timeout(d time.Duration) Option {
	return Option{"Timeout", []option.Verb{option.Start, option.Child, option.Schedule, option.Step}, func(s *settings) { s.Timeout = d }}
}

// OnQueue starts a run on another queue than its workflow's.
func OnQueue(queue string) Option {
	return Option{"OnQueue", option.ForRuns, func(s *settings) { s.Queue = queue }}
}

// Labels attaches up to 32 strings to a run. They are stored as they are, whatever the codec.
func Labels(labels map[string]string) Option {
	return Option{"Labels", option.ForRuns, func(s *settings) { s.Labels = labels }}
}

// Priority orders the runs that wait for one queue.
type Priority = durabletype.Priority

// The priorities. A run is Normal unless it is started with [Prioritize].
const (
	Low    = durabletype.Low
	Normal = durabletype.Normal
	High   = durabletype.High
	Urgent = durabletype.Urgent
)

// Prioritize puts a run ahead of, or behind, the others that wait for its queue.
func Prioritize(priority Priority) Option {
	return Option{"Prioritize", option.ForRuns, func(s *settings) { s.Priority, s.OwnPriority = priority, true }}
}

// Key says what a run counts against under its queue's per-key limit, such as its tenant.
func Key(key string) Option {
	return Option{"Key", option.ForRuns, func(s *settings) { s.Key, s.OwnKey = key, true }}
}

// StartAgain has a start create a new run if the one that has its uid has ended. The earlier one can still be read,
// under the uid in the new one's Previous.
func StartAgain() Option {
	return Option{"StartAgain", []option.Verb{option.Start}, func(s *settings) { s.Again = true }}
}

// Delay keeps a run from beginning for a while.
func Delay(d time.Duration) Option {
	return Option{"Delay", []option.Verb{option.Start, option.Child}, func(s *settings) { s.Delay = d }}
}

// RetryPolicy says how often a failing step is tried, and how long it waits in between.
// A run holds no slot while it waits.
type RetryPolicy struct {
	// Attempts includes the first. Zero means no limit.
	Attempts int
	// Delay follows the first failure. It defaults to a second.
	Delay time.Duration
	// Factor multiplies the delay after each further failure. It defaults to 2.
	Factor float64
	// MaxDelay caps the delay. It defaults to 100 times Delay.
	MaxDelay time.Duration
}

// Retry has a step tried again when it fails, unless it panics or its error is from [Refuse].
// Without it, a step's first error is final.
func Retry(policy RetryPolicy) Option {
	return Option{"Retry", option.ForSteps, func(s *settings) { s.Retry = new(durabletype.RetryPolicy(policy)) }}
}

// AtMostOnce records a step before it is attempted. If its worker is lost before it finishes, it
// fails with [ErrMayHaveRun] instead of running again.
func AtMostOnce() Option {
	return Option{"AtMostOnce", option.ForSteps, func(s *settings) { s.AtMostOnce = true }}
}

// Was says that a step or a branch had another name, so that open runs use what they recorded under it.
// For a step that was moved into or out of a [Go] or [GoStep], give its name as it was, and then the names of any
// branches that it was in and is no longer. The message of a stalled run has the exact call.
func Was(name string, branches ...string) Option {
	former := &steps.Former{Name: name, Branches: branches}
	return Option{"Was", []option.Verb{option.Step, option.Branch, option.CancelRun, option.SendFrom, option.CallFrom}, func(s *settings) { s.Edit.Was = former }}
}

// Added says that a step or a child is new, and is no other under a new name. It is needed only when
// the same deploy also removes something.
func Added() Option {
	return Option{"Added", []option.Verb{option.Step, option.Child, option.Find, option.CancelRun, option.SendFrom, option.CallFrom}, func(s *settings) { s.Edit.Added = true }}
}

// IdempotencyKey makes a signal safe to send again: a repeat with the same name and key succeeds,
// and delivers nothing. The key holds for the run's life or, if that continues as new, for seven days.
func IdempotencyKey(key string) Option {
	return Option{"IdempotencyKey", []option.Verb{option.Send, option.SendFrom}, func(s *settings) { s.IdempotencyKey = key }}
}

// Before refuses a signal with [ErrSignalClosed] from a time on, by the database's clock. A signal
// that it accepts beats a wait [At] the same time, however late the run wakes.
func Before(t time.Time) Option {
	return Option{"Before", []option.Verb{option.Send, option.SendFrom}, func(s *settings) { s.Before = t }}
}
