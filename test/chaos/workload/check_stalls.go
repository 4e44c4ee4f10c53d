package workload

import (
	"path"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// checkStalls requires a reason for each stall, in the build that stalled and the run's own script.
func (c *checker) checkStalls() {
	type mark struct {
		uid  string
		edit Edit
	}
	recovered := map[string]bool{}
	for _, e := range c.Effects {
		recovered[e.Path] = recovered[e.Path] || e.Kind == effects.Recovered
	}
	marked := map[mark]bool{}
	for _, a := range c.Accounts {
		walk(a.UID, a.Ops, func(at string, op Op) {
			// A worker may die after an at-most-once step is recorded as begun, and before its call is logged.
			mayHaveBegun := op.Do == Once && recovered[path.Dir(at)]
			if op.Edit != "" && (op.Edit != Added || mayHaveBegun || len(c.trail(at).outcomes)+len(c.trail(at).began) > 0) {
				marked[mark{path.Dir(at), op.Edit}] = true
			}
		})
	}
	stalled := map[Build]map[string]bool{}
	for _, e := range c.Effects {
		if e.Kind != effects.Stalled {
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
