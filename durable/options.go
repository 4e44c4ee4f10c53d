package durable

import (
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Option adjusts a call. One that makes no sense for the call is refused with [ErrInvalid].
type Option struct {
	name  string
	verbs []verb
	apply func(*settings)
}

type verb string

const (
	verbStart     verb = "a start"
	verbSchedule  verb = "a schedule"
	verbSend      verb = "a signal"
	verbStep      verb = "a step"
	verbChild     verb = "a child"
	verbFind      verb = "the finding of a child"
	verbCancelRun verb = "a workflow's cancel of another run"
	verbSendFrom  verb = "a workflow's signal"
	verbCallFrom  verb = "a workflow's call of an update"
	verbBranch    verb = "a branch"
	verbStop      verb = "a cancel or a termination"
	verbRetry     verb = "a retry"
	verbRepair    verb = "a pause, a resume, an acceptance or a fork"
	verbExtraRuns verb = "a trigger or a backfill"
)

type settings struct {
	store.Start
	orStart *store.Start
	// problem is why an option can't be applied.
	problem                       error
	retry                         *durabletype.RetryPolicy
	edit                          steps.Edit
	atMostOnce                    bool
	totalTimeout, progressTimeout time.Duration
	idempotencyKey                string
	stored                        func()
	before                        time.Time
	reason                        string
	redo                          []string
	overlapping                   bool
}

func gather(v verb, options []Option) (settings, error) {
	if len(options) == 0 {
		return settings{}, nil // Saves an allocation for a step with no options.
	}
	var s settings
	for _, option := range options {
		if option.apply == nil {
			continue
		}
		if !slices.Contains(option.verbs, v) {
			return s, ErrInvalid.Withf("the option %s doesn't apply to %s", option.name, v)
		}
		option.apply(&s)
	}
	return s, nil
}

var (
	forRuns  = []verb{verbStart, verbChild, verbSchedule}
	forSteps = []verb{verbStep}
	forSends = []verb{verbSend}
)

// By records who asked for a start, a signal, a cancel or any repair.
func By(caller string) Option {
	return Option{"By", []verb{verbStart, verbChild, verbSend, verbStop, verbRetry, verbRepair, verbExtraRuns, verbCancelRun, verbSendFrom, verbCallFrom}, func(s *settings) { s.By = caller }}
}

// Because records why a run is paused, resumed, retried, accepted or forked, or a schedule is paused, resumed, triggered or backfilled.
func Because(reason string) Option {
	return Option{"Because", []verb{verbRetry, verbRepair, verbExtraRuns}, func(s *settings) { s.reason = reason }}
}

// Redo names the failed operations that [Client.Retry] is to do again, as its refusal lists them.
// With no names, it does none again.
func Redo(names ...string) Option {
	return Option{"Redo", []verb{verbRetry}, func(s *settings) { s.redo = append(append([]string{}, s.redo...), names...) }}
}

// Timeout bounds each attempt of a step, through its context. On a start it sets the run's deadline,
// counted from the start: the run is then cancelled, with [ErrDeadline].
func Timeout(d time.Duration) Option {
	return Option{"Timeout", []verb{verbStart, verbChild, verbSchedule, verbStep}, func(s *settings) { s.Timeout = d }}
}

// OnQueue starts a run on another queue than its workflow's.
func OnQueue(queue string) Option {
	return Option{"OnQueue", forRuns, func(s *settings) { s.Queue = queue }}
}

// Labels attaches up to 32 strings to a run. They are stored as they are, whatever the codec.
func Labels(labels map[string]string) Option {
	return Option{"Labels", forRuns, func(s *settings) { s.Labels = labels }}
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
	return Option{"Prioritize", forRuns, func(s *settings) { s.Priority, s.OwnPriority = priority, true }}
}

// Key says what a run counts against under its queue's per-key limit, such as its tenant.
func Key(key string) Option {
	return Option{"Key", forRuns, func(s *settings) { s.Key, s.OwnKey = key, true }}
}

// StartAgain has a start create a new run if the one that has its uid has ended. The earlier one can still be read,
// under the uid in the new one's Previous.
func StartAgain() Option {
	return Option{"StartAgain", []verb{verbStart}, func(s *settings) { s.Again = true }}
}

// Delay keeps a run from beginning for a while.
func Delay(d time.Duration) Option {
	return Option{"Delay", []verb{verbStart, verbChild}, func(s *settings) { s.Delay = d }}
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
	return Option{"Retry", forSteps, func(s *settings) { s.retry = new(durabletype.RetryPolicy(policy)) }}
}

// AtMostOnce records a step before it is attempted. If its worker is lost before it finishes, it
// fails with [ErrMayHaveRun] instead of running again.
func AtMostOnce() Option {
	return Option{"AtMostOnce", forSteps, func(s *settings) { s.atMostOnce = true }}
}

// Was says that a step or a branch had another name, so that open runs use what they recorded under it.
// For a step that was moved into or out of a [Go] or [GoStep], give its name as it was, and then the names of any
// branches that it was in and is no longer. The message of a stalled run has the exact call.
func Was(name string, branches ...string) Option {
	former := &steps.Former{Name: name, Branches: branches}
	return Option{"Was", []verb{verbStep, verbBranch, verbCancelRun, verbSendFrom, verbCallFrom}, func(s *settings) { s.edit.Was = former }}
}

// Added says that a step or a child is new, and is no other under a new name. It is needed only when
// the same deploy also removes something.
func Added() Option {
	return Option{"Added", []verb{verbStep, verbChild, verbFind, verbCancelRun, verbSendFrom, verbCallFrom}, func(s *settings) { s.edit.Added = true }}
}

// IdempotencyKey makes a signal safe to send again: a repeat with the same name and key succeeds,
// and delivers nothing. The key holds for the run's life or, if that continues as new, for seven days.
func IdempotencyKey(key string) Option {
	return Option{"IdempotencyKey", []verb{verbSend, verbSendFrom}, func(s *settings) { s.idempotencyKey = key }}
}

// Before refuses a signal with [ErrSignalClosed] from a time on, by the database's clock. A signal
// that it accepts beats a wait [At] the same time, however late the run wakes.
func Before(t time.Time) Option {
	return Option{"Before", []verb{verbSend, verbSendFrom}, func(s *settings) { s.before = t }}
}
