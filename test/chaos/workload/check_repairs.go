package workload

import (
	"path"
	"strings"
)

// checkRetries compares the retries that a run's failures needed with those that were asked for, and returns the first.
// Each must have done again all the failures of its ending. The checks of every operation show that it did no more.
func (c *checker) checkRetries(a *Account, uid string, ops []Op) (needed int) {
	for _, op := range ops {
		needed += c.retriesNeeded(a, uid, op)
	}
	c.Retries += needed
	switch retries := a.Retries[uid]; {
	case needed < retries.Failures:
		c.violate(FailureKept, "%s: it failed %d times, where its steps' failures needed %d retries", uid, retries.Failures, needed)
	case needed > retries.Accepted+retries.Unanswered:
		c.violate(RetriedUnasked, "%s: its failures took %d retries, and its caller made %+v", uid, needed, retries)
	}
	return needed
}

func (c *checker) retriesNeeded(a *Account, uid string, op Op) (needed int) {
	at := pathOf(uid, op.Name)
	switch op.Do {
	case Child:
		// Its parent is retried only once it has completed.
		return min(c.checkRetries(a, at, op.Ops), 1)
	case Parallel:
		for _, branch := range op.Ops {
			needed = max(needed, c.retriesNeeded(a, uid, branch))
		}
		return needed
	}
	return len(c.trail(at).failures)
}

// checkFork holds of the work on either side of the cut. The fork's own account is checked like any other.
func (c *checker) checkFork(source, fork *Account) {
	c.Forks++
	inSource := func(at string) string { return source.UID + strings.TrimPrefix(at, fork.UID) }
	walk(fork.UID, fork.Ops, func(at string, _ Op) {
		if own, original := c.trail(at).began, c.trail(inSource(at)).began; len(own) > 0 && len(original) > 0 && own[0].Key == original[0].Key {
			c.violate(KeyShared, "%s", at)
		}
	})
	walk(fork.UID, fork.Kept, func(at string, op Op) {
		if calls := c.trail(at).began; len(calls) > 0 {
			c.violate(ForkRedid, "%s: called as %s", at, calls[0].Value)
		}
		if !source.completed() || !fork.completed() || !op.hasValue() {
			return
		}
		// A child that was kept is the original's, and so are the paths in its result.
		original := inSource(at)
		if path.Dir(at) != fork.UID {
			at = original
		}
		if got, want := fork.Ending.Values[at], source.Ending.Values[original]; got != want {
			c.violate(WrongResult, "%s: the fork has %q, and its original %q", at, got, want)
		}
	})
}

func (a *Account) completed() bool { return a.Ending != nil && a.Ending.Code == "" }
