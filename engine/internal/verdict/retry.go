package verdict

import (
	"cmp"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A journal doesn't say which records followed from a failure, and which were only written after it. A rehearsal
// that holds each branch at its failure does: the records that followed are those that it doesn't reach.

// SortRetry judges such a rehearsal. It returns the verdict, and the records that void the waits and marks which followed.
func SortRetry(events []*Event, unsorted *journal.Unsorted) (amendment journal.Amendment, voids []store.Record) {
	s := newSorting(events, unsorted.Resets)
	for _, op := range slices.SortedFunc(maps.Keys(unsorted.Later), func(a, b *journal.Operation) int { return cmp.Compare(a.Seq, b.Seq) }) {
		switch wasRequired := unsorted.Later[op]; {
		case s.reached[op]:
		case wasRequired && !s.follows(op):
			amendment.Keep = append(amendment.Keep, op.Seq) // The code has changed, which is for the next rehearsal to judge.
		case op.Kind == durabletype.KindStep || op.Kind == durabletype.KindChild:
			s.addTurn(op)
		case op.Done == nil:
			voids = append(voids, store.Record{Key: op.Key, Phase: store.PhaseVoid})
		case op.Done.Failure == "" || op.Done.Message == 0: // A child's failure is as much its own as a step's.
			voids = append(voids, store.Record{Key: op.Key, Phase: store.PhaseVoid, Message: op.Done.Message})
		}
	}
	amendment.Retry = &journal.Retry{Doubt: unsorted.Doubt, Turns: s.allTurns(unsorted.Resets)}
	return amendment, voids
}

type sorting struct {
	reached map[*journal.Operation]bool
	// branches holds those that were started.
	branches map[string]*sortedBranch
	// firstReset has the place of the first reset in each branch, and firstBelow that of the first in it or below it.
	firstReset, firstBelow map[string]float64
	// turns is keyed by their first possible key.
	turns map[durabletype.Key]*journal.Turns
}

type sortedBranch struct {
	// held is set if it stands at a failure, or waits for another branch, and waits in the second case only.
	held, waits bool
	// latest is the place of the latest record that it reached. strayed is set if it has come to something new since.
	latest  float64
	strayed bool
}

func newSorting(events []*Event, resets []*journal.Operation) *sorting {
	s := &sorting{
		reached: map[*journal.Operation]bool{}, branches: map[string]*sortedBranch{"": {}},
		firstReset: FirstResets(resets), firstBelow: map[string]float64{}, turns: map[durabletype.Key]*journal.Turns{},
	}
	for path, place := range s.firstReset {
		for ; path != ""; path = journal.Parent(path) {
			s.firstBelow[path] = min(cmp.Or(s.firstBelow[path], place), place)
		}
	}
	for _, e := range events {
		switch b := s.branches[e.Branch]; {
		case e.Type == Start:
			s.branches[e.Other] = &sortedBranch{}
		case e.Held:
			b.held, b.waits = true, e.Type == Join
		case e.Recorded != nil:
			s.reached[e.Recorded], b.latest, b.strayed = true, max(b.latest, e.Recorded.Place), false
		case e.isNew() && !e.Declared:
			b.strayed = true
		}
	}
	return s
}

// FirstResets has the place of the first reset in each branch that has any.
func FirstResets(resets []*journal.Operation) map[string]float64 {
	first := map[string]float64{}
	for _, op := range resets {
		first[op.Branch] = min(cmp.Or(first[op.Branch], op.Place), op.Place)
	}
	return first
}

// started returns the innermost branch around an operation that was started, and the operation's own key or that of the next branch inwards.
func (s *sorting) started(op *journal.Operation) (path string, turn durabletype.Key) {
	for turn = op.Key; s.branches[turn.Branch] == nil; {
		turn = journal.BranchKey(turn.Branch)
	}
	return turn.Branch, turn
}

// follows reports whether an unreached operation lies beyond where a failure holds the code back.
func (s *sorting) follows(op *journal.Operation) bool {
	path, _ := s.started(op)
	b := s.branches[path]
	// A branch may wait for another's failure before it comes to its own.
	if first, found := s.firstReset[path]; found && (op.Place > first || !b.waits) {
		return op.Place > first
	}
	return b.held && !b.strayed && (op.Branch != path || op.Place > b.latest)
}

func (s *sorting) addTurn(op *journal.Operation) {
	path, turn := s.started(op)
	s.count(turn)
	if first, found := s.firstBelow[op.Branch]; found && path != op.Branch && first < op.Place {
		s.count(op.Key) // It also follows a failure inside the branch that follows the first.
	}
}

func (s *sorting) count(turn durabletype.Key) {
	if s.turns[nameOf(turn)] == nil {
		s.turns[nameOf(turn)] = &journal.Turns{Key: turn}
	}
	t := s.turns[nameOf(turn)]
	t.Occurrence, t.Until = min(t.Occurrence, turn.Occurrence), max(t.Until, turn.Occurrence+1)
	t.Unsure = t.Until > 1
}

func nameOf(key durabletype.Key) durabletype.Key {
	key.Occurrence = 0
	return key
}

// allTurns lists the turns. Those among which a failure itself stands are a loop that went on after it.
func (s *sorting) allTurns(resets []*journal.Operation) (all []journal.Turns) {
	for _, op := range resets {
		for turn := op.Key; ; turn = journal.BranchKey(turn.Branch) {
			if t := s.turns[nameOf(turn)]; t != nil {
				s.count(turn)
				t.Unsure = false
			}
			if turn.Branch == "" {
				break
			}
		}
	}
	for _, t := range s.turns {
		all = append(all, *t)
	}
	slices.SortFunc(all, func(a, b journal.Turns) int {
		return cmp.Or(cmp.Compare(a.Branch, b.Branch), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// Miscounted is the cause of a stall at turns that a retried run may confuse. site is where the code stands.
func Miscounted(turns *journal.Turns, site string) *durabletype.Error {
	return message{
		reason:   "after the retry, which " + shortName(turns.Key) + " is which can't be told",
		recorded: Describe(turns.Key, "") + ", and any later ones, on the way that the run took after its failure",
		reached:  "another way, at " + site,
		remedy:   "accept if the code comes to the same ones either way, and else fork the run; for later runs, give each a name of its own, or use Map",
		accepted: "each record answers the next operation of its name, and any further ones are done",
	}.cause()
}
