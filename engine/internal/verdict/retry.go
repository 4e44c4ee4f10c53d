package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A journal doesn't say which records followed from a failure, and which were only written after it. A rehearsal
// that holds each branch at its failure does: the records that followed are those that it doesn't reach.

// FindFollowers judges such a rehearsal. It returns the verdict, and the records that void the waits and marks which followed.
// sameCode is set if the run failed under the build that was rehearsed.
func FindFollowers(events []*Event, retry *journal.PendingRetry, sameCode bool) (amendment journal.Amendment, voids []store.Record) {
	f := newFollowers(events, retry.Resets)
	amendment.Retry = &journal.Retry{Doubt: retry.Doubt}
	for _, op := range slices.SortedFunc(maps.Keys(retry.WasRequired), func(a, b *journal.Operation) int { return cmp.Compare(a.Seq, b.Seq) }) {
		switch {
		case f.reached[op]:
			amendment.Retry.Independent = append(amendment.Retry.Independent, op.Seq)
		case retry.WasRequired[op] && !f.follows(op, sameCode):
			amendment.Keep = append(amendment.Keep, op.Seq) // The code has changed, which is for the next rehearsal to judge.
		case op.Kind == durabletype.KindStep || op.Kind == durabletype.KindChild:
			f.addTurns(op)
		case op.Kind == durabletype.KindMark && op.Name == journal.Random: // Later steps may have used it, and another would be no more random.
		case f.staysCancelled(journal.CancelledBy(op.Key)):
		case op.Done == nil:
			voids = append(voids, store.Record{Key: op.Key, Phase: store.PhaseVoid})
		case op.Done.Failure == "" || op.Done.Message == 0: // A child's failure is as much its own as a step's.
			voids = append(voids, store.Record{Key: op.Key, Phase: store.PhaseVoid, Message: op.Done.Message})
		}
	}
	amendment.Retry.Turns = f.allTurns(retry.Resets)
	return amendment, voids
}

type followers struct {
	reached map[*journal.Operation]bool
	// branches holds those that were started.
	branches map[string]*heldBranch
	// firstReset has the place of the first reset in each branch, and firstResetWithin that of the first in it or below it.
	firstReset, firstResetWithin map[string]float64
	// turns is keyed by their first possible key. counted holds the branches that are among them.
	turns   map[durabletype.Key]*journal.Turns
	counted map[string]bool
}

type heldBranch struct {
	// held is set if it stands at a failure, or waits for another branch, and waits in the second case only.
	held, waits bool
	// latest is the place of the latest record that it reached. strayed is set if it has come to something new since.
	latest  float64
	strayed bool
	// startedNew is set if it has started a branch that has no records and comes to something new, as a renamed one would.
	startedNew bool
}

func newFollowers(events []*Event, resets []*journal.Operation) *followers {
	f := &followers{
		reached: map[*journal.Operation]bool{}, branches: map[string]*heldBranch{"": {}},
		firstReset: FirstResets(resets), firstResetWithin: map[string]float64{}, turns: map[durabletype.Key]*journal.Turns{}, counted: map[string]bool{},
	}
	for path, place := range f.firstReset {
		for ; path != ""; path = journal.Parent(path) {
			f.firstResetWithin[path] = min(cmp.Or(f.firstResetWithin[path], place), place)
		}
	}
	for _, e := range events {
		switch b := f.branches[e.Branch]; {
		case e.Type == Start:
			f.branches[e.Other] = &heldBranch{}
		case e.Held:
			b.held, b.waits = true, e.Type == Join
		case e.Recorded != nil:
			f.reached[e.Recorded], b.latest, b.strayed = true, max(b.latest, e.Recorded.Place), false
		case e.isNew() && !e.Declared:
			b.strayed = true
			for path := e.Branch; path != "" && f.branches[path].latest == 0 && f.firstResetWithin[path] == 0; path = journal.Parent(path) {
				f.branches[journal.Parent(path)].startedNew = true
			}
		}
	}
	return f
}

// FirstResets has the place of the first reset in each branch that has any.
func FirstResets(resets []*journal.Operation) map[string]float64 {
	first := map[string]float64{}
	for _, op := range resets {
		first[op.Branch] = min(cmp.Or(first[op.Branch], op.Place), op.Place)
	}
	return first
}

// follows reports whether an unreached operation lies beyond where a failure holds the code back.
func (f *followers) follows(op *journal.Operation, sameCode bool) bool {
	path := op.Branch
	for f.branches[path] == nil {
		path = journal.Parent(path)
	}
	b := f.branches[path]
	if path != op.Branch && b.startedNew && !sameCode {
		return false
	}
	// A branch may wait for another's failure before it comes to its own.
	if first, found := f.firstReset[path]; found && (op.Place > first || !b.waits) {
		return op.Place > first
	}
	return b.held && (sameCode || !b.strayed) && (op.Branch != path || op.Place > b.latest)
}

// staysCancelled reports whether a branch replays its clean-up: it began before the failure, and nothing in it is to be done again.
func (f *followers) staysCancelled(path string) bool {
	return path != "" && f.branches[path] != nil && f.firstResetWithin[path] == 0
}

// addTurns counts a step or a child that followed, and the branches around it that did.
func (f *followers) addTurns(op *journal.Operation) {
	for turn, path := op.Key, ""; !f.counted[path]; path, turn = turn.Branch, journal.BranchKey(turn.Branch) {
		started := f.branches[turn.Branch] != nil
		first, hasReset := f.firstResetWithin[turn.Branch]
		// In a branch that followed as a whole, the failure changes nothing but perhaps what the branch is given.
		mayChangeWay := started || hasReset && first < op.Place
		if f.counted[path] = path != ""; path != "" && !started && f.firstReset[turn.Branch] == 0 {
			all := journal.AllBranches(turn.Branch)
			if f.turns[all] == nil {
				f.turns[all] = &journal.Turns{Key: all}
			}
			f.turns[all].Until++
		}
		if mayChangeWay || path == "" || turn.Occurrence > 0 {
			t := f.count(turn)
			if t.Repeated = t.Repeated || mayChangeWay && t.Until > 1; mayChangeWay && path == "" {
				t.Place = min(cmp.Or(t.Place, op.Place), op.Place)
			}
		}
		if started {
			return
		}
	}
}

func (f *followers) count(turn durabletype.Key) *journal.Turns {
	if f.turns[nameOf(turn)] == nil {
		f.turns[nameOf(turn)] = &journal.Turns{Key: turn}
	}
	t := f.turns[nameOf(turn)]
	t.Occurrence, t.Until = min(t.Occurrence, turn.Occurrence), max(t.Until, turn.Occurrence+1)
	return t
}

func nameOf(key durabletype.Key) durabletype.Key {
	key.Occurrence = 0
	return key
}

// allTurns lists the turns. Those among which a failure itself stands are a loop that went on after it.
func (f *followers) allTurns(resets []*journal.Operation) (all []journal.Turns) {
	for _, op := range resets {
		for turn := op.Key; ; turn = journal.BranchKey(turn.Branch) {
			if f.turns[nameOf(turn)] != nil {
				t := f.count(turn)
				t.Repeated, t.Place = false, 0
			}
			if turn.Branch == "" {
				break
			}
		}
	}
	for _, t := range f.turns {
		all = append(all, *t)
	}
	slices.SortFunc(all, func(a, b journal.Turns) int {
		return cmp.Or(cmp.Compare(a.Branch, b.Branch), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// Miscounted is the cause of a stall at turns that a retried run may confuse. site is where the code stands.
func Miscounted(turns *journal.Turns, site string) *durabletype.Error {
	key, what := turns.Key, shortName(turns.Key)
	if key.Name == "" {
		key = journal.BranchKey(key.Branch)
		what = fmt.Sprintf("item of %q", key.Name)
	}
	return message{
		reason:   "after the retry, which " + what + " is which can't be told",
		recorded: Describe(key, "") + ", on the way that the run took after its failure",
		reached:  "another way, at " + site,
		remedy:   "accept if the code comes to the same ones either way, and else fork the run; for later runs, name each after what it is for",
		accepted: "each record answers the next operation of its name, and any further ones are done",
	}.cause()
}
