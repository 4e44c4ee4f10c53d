package workload

import (
	"path"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// lossesToQuarantine is how many workers in a row a run must lose.
const lossesToQuarantine = 5

// checkStalls requires a reason for each stall, in the build that stalled and the run's own script.
func (c *checker) checkStalls() {
	type mark struct {
		uid  string
		edit Edit
	}
	marked := map[mark]bool{}
	for _, a := range c.Accounts {
		walk(a.UID, slices.Concat(a.Kept, a.Ops), func(at string, op Op) {
			// A worker may die after an at-most-once step is recorded as begun, and before its call is logged.
			mayHaveBegun := op.Do == Once && c.recoveries[path.Dir(at)] > 0
			if op.Edit != "" && (op.Edit != Added || mayHaveBegun || len(c.trail(at).outcomes)+len(c.trail(at).began) > 0) {
				marked[mark{path.Dir(at), op.Edit}] = true
			}
		})
	}
	stalled, recordedAt := map[Build]map[string]bool{}, map[string]time.Time{}
	for _, e := range c.Effects {
		if e.Kind == effects.Ended && slices.Contains(c.trail(e.Path).outcomes, e.Value) {
			recordedAt[path.Dir(e.Path)] = e.At
		}
		if e.Kind != effects.Stalled {
			continue
		}
		if e.Value == durable.ErrQuarantined.Code {
			c.checkQuarantine(e, recordedAt[e.Path])
			continue
		}
		build, mismatch := Build(e.Key), e.Value == durable.ErrMismatch.Code
		has := func(edit Edit) bool { return marked[mark{e.Path, edit}] }
		switch {
		case build == Panicking && e.Value == durable.ErrPanic.Code && has(Panics):
		// In a run that skipped the removed sleep, the panic follows that sleep's invented end, so the rehearsal is undecided.
		case build == Panicking && mismatch && has(Panics) && has(Removed):
		case build == Unsafe && mismatch && (has(Renamed) || has(Removed)):
		// Rolling back removes the added step, which can't be told from a rename if the run has got no further.
		case build != Safe && mismatch && has(Added):
		default:
			c.violate(StalledInVain, "%s: %s in %s, a %q build", e.Path, e.Value, e.Process, build)
		}
		if stalled[build] == nil {
			stalled[build] = map[string]bool{}
		}
		stalled[build][e.Path] = true
		c.Stalled[build] = len(stalled[build])
	}
}

// checkQuarantine requires enough workers since the run's last recorded step, counting the one that recorded it.
func (c *checker) checkQuarantine(stall effects.Effect, recordedAt time.Time) {
	c.Quarantines++
	workers := 1
	for _, claim := range c.Claims[stall.Path] {
		if claim.After(recordedAt) && claim.Before(stall.At) {
			workers++
		}
	}
	if workers < lossesToQuarantine {
		c.violate(StalledInVain, "%s: quarantined after %d workers with no step recorded", stall.Path, workers)
	}
}
