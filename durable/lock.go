package durable

import (
	"cmp"
	"time"

	"github.com/datalayer/datalayer-durable/durable/internal/option"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Lock names a lock for each key, which the runs of all workflows and workers share.
type Lock struct {
	Name string
	// Size makes it a semaphore that so many hold at once: 1 by default, and at most 1,000.
	// Where callers disagree, none of them holds it among more than its own size.
	Size int
}

// Hold waits for the lock of a key, holding no slot, calls fn, and releases the lock. Runs get it in the order in
// which they asked. If the timeout passes first, it returns [ErrTimeout]; that may be zero, or [Forever].
//
// fn is workflow code, and keeps the lock through its waits, its steps' retries, crashes and deploys. The lock is also
// released when the run ends, however it does. A run that is retried or forked inside fn waits for the lock again
// before it does anything new there. Asking for the same key inside fn gives [ErrMisuse].
func (l Lock) Hold(ctx Context, key string, timeout time.Duration, fn func(ctx Context) error) error {
	if fn == nil {
		return ErrInvalid.Withf("the lock %q is given no function", l.Name)
	}
	return ops.Hold(ctx.branch, ops.Lock{
		Name: l.Name, Key: names.Tidy(key), Size: cmp.Or(l.Size, 1), Timeout: timeout, Forever: timeout == Forever, IgnoresCancel: ctx.ignoresCancel,
	}, func() error { return fn(ctx) })
}

// OneAtATime keeps a run from beginning until the earlier runs of its workflow that were given the same key have ended.
// The start stores a run whatever the policy. If there is an earlier one:
//
//   - [OverlapWait] has it wait its turn, holding no slot.
//   - [OverlapSkip] ends it as cancelled, with [ErrSkipped].
//   - [OverlapReplace] cancels the earlier ones, and waits until they have cleaned up.
//
// A run that is retried or forked waits its turn.
func OneAtATime(key string, policy Overlap) Option {
	return Option{"OneAtATime", option.ForRuns, func(s *settings) { s.Turn = &store.Turn{Key: key, Overlap: policy} }}
}

// Throttle lets at most so many of the runs of a workflow that are given the same key into their queue in any period.
// The others wait in order, holding no slot. runs is at most 1,000. Retries and forks count too.
func Throttle(key string, runs int, period time.Duration) Option {
	return Option{"Throttle", option.ForRuns, func(s *settings) { s.Rate = &store.Rate{Key: key, Runs: runs, Period: period} }}
}

// RateLimit is [Throttle], but a run that finds no room ends as cancelled, with [ErrSkipped]. A retry or a fork waits.
func RateLimit(key string, runs int, period time.Duration) Option {
	return Option{"RateLimit", option.ForRuns, func(s *settings) { s.Rate = &store.Rate{Key: key, Runs: runs, Period: period, Skips: true} }}
}
