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
	stalled := map[Build]map[string]bool{}
	for _, e := range c.Effects {
		if e.Kind != effects.Stalled || isQuarantine(e) {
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

// showsProgress reports whether workflow code was handed a step's result by the claim that called it. Only then is the
// run's progress sure to have been stored, since that is a write of its own.
func (c *checker) showsProgress(e effects.Effect) bool {
	return e.Kind == effects.Saw && slices.ContainsFunc(c.trail(e.Path).began, func(call *effects.Effect) bool {
		return call.Value == e.Value && c.claimsBetween(path.Dir(e.Path), call.At, e.At) == 0
	})
}

func (c *checker) claimsBetween(uid string, from, to time.Time) (claims int) {
	for _, at := range c.Claims[uid] {
		if at.After(from) && at.Before(to) {
			claims++
		}
	}
	return claims
}

// checkQuarantines requires enough workers since the run's last progress, counting the one that made it.
func (c *checker) checkQuarantines() {
	// A success proves nothing for other branches, and a failure nothing at all.
	provesNothing := map[string]bool{}
	for _, a := range c.Accounts {
		walk(a.UID, a.Ops, func(at string, op Op) {
			provesNothing[at] = provesNothing[at] || op.Do == Doomed
			if op.Do == Parallel || op.Do == Race {
				walk(path.Dir(at), op.Ops, func(at string, _ Op) { provesNothing[at] = true })
			}
		})
	}
	progressAt := map[string]time.Time{}
	for _, e := range c.Effects {
		if !provesNothing[e.Path] && c.showsProgress(e) {
			progressAt[path.Dir(e.Path)] = e.At
		}
		if !isQuarantine(e) {
			continue
		}
		c.Quarantines++
		if workers := 1 + c.claimsBetween(e.Path, progressAt[e.Path], e.At); workers < lossesToQuarantine {
			c.violate(StalledInVain, "%s: quarantined after %d workers with no progress", e.Path, workers)
		}
	}
}

func isQuarantine(e effects.Effect) bool {
	return e.Kind == effects.Stalled && e.Value == durable.ErrQuarantined.Code
}
