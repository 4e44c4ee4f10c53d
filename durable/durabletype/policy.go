package durabletype

import (
	"cmp"
	"math"
	"time"
)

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

// Limits bound a queue across all workers. A zero field is no limit.
type Limits struct {
	// Concurrency bounds the runs executing at once. A waiting run doesn't count.
	Concurrency int `json:"concurrency,omitzero"`
	// PerKey is Concurrency for each key. Runs with no key are not bound by it.
	PerKey int `json:"per_key,omitzero"`
	// At most Rate runs begin in any Period. A run that wakes from a wait has already begun.
	Rate   int           `json:"rate,omitzero"`
	Period time.Duration `json:"period,omitzero"`
}

// Overlap says what a tick does while the schedule's previous run is open.
type Overlap string

// The overlap policies.
const (
	OverlapSkip  Overlap = "skip"
	OverlapAllow Overlap = "allow"
	OverlapWait  Overlap = "wait"
	// OverlapReplace is for runs that go one at a time, and not for schedules.
	OverlapReplace Overlap = "replace"
)

// CatchUp says which of the ticks that passed while no worker ran still get a run.
type CatchUp string

// The catch-up policies.
const (
	CatchUpLatest CatchUp = "latest"
	CatchUpAll    CatchUp = "all"
	CatchUpNone   CatchUp = "none"
)

// Backfill is how far a schedule's backfill has come.
type Backfill struct {
	// First and Last are the ticks that bound it, and Next is the earliest that is still to be handled.
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	Next        time.Time `json:"next"`
	Overlapping bool      `json:"overlapping,omitzero"`
}

// Backoff is the wait after so many failures. spread, from 0 to 1, adds up to a tenth, which spreads a crowd out.
func (p *RetryPolicy) Backoff(failures int, spread float64) time.Duration {
	first := float64(cmp.Or(p.Delay, time.Second))
	limit := min(cmp.Or(float64(p.MaxDelay), 100*first), math.MaxInt64/2)
	delay := first * math.Pow(cmp.Or(p.Factor, 2), float64(failures-1))
	return time.Duration(min(delay*(1+spread/10), limit))
}
