package verdict

import (
	"cmp"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// A step that followed a failure answers from its record, so it must be given what it was given before. If a batch of
// signals were gathered anew ahead of it, the step would seem to have handled signals that it never saw.

// way is how far a branch has kept to the way that it took after a failure.
type way struct {
	// ahead has the operations that followed the failure, and that the branch has yet to come to.
	ahead []*journal.Operation
	// left is set once it has done something new, or passed over one of them.
	left bool
	// behind has the waits and marks that it has come to before that, since the last step. receive is one that it came to afterwards.
	behind  []durabletype.Key
	receive *Event
}

// KeepSameWay judges the rehearsal in which a retry's failures succeed. Of the voids, it drops those of the waits and marks
// that lead to a recorded step just as they did. It returns a doubt if only another way leads there through a receive.
func KeepSameWay(events []*Event, loaded []*journal.Operation, retry *journal.Retry, voids []store.Record) (_ []store.Record, doubt *durabletype.Error) {
	voided, kept := map[durabletype.Key]bool{}, map[durabletype.Key]bool{}
	for _, void := range voids {
		voided[void.Key] = true
	}
	followers := followersByBranch(loaded, retry)
	ways := map[string]*way{"": {ahead: followers[""]}}
	for _, e := range events {
		w, op := ways[e.Branch], e.Recorded
		switch {
		case e.Type == Start:
			ways[e.Other] = &way{ahead: followers[e.Other], left: w.left, behind: slices.Clip(w.behind), receive: w.receive}
		case e.Type == Join:
			w.behind = append(w.behind, slices.DeleteFunc(ways[e.Other].behind, func(key durabletype.Key) bool { return !key.Within(e.Other) })...)
		case e.isNew():
			w.left = true
		case op == nil || !w.comeTo(op):
		case !voided[op.Key] && op.Kind != durabletype.KindMark:
			if w.receive != nil && doubt == nil {
				doubt = otherSignals(w.receive, e)
			}
			for _, key := range w.behind {
				kept[key] = true
			}
			w.behind = nil
		case e.Failed:
			w.left = true // A cancel or a busy lock ended the wait, and may not again.
		case !w.left && !journal.IsSetting(op.Key): // A step that is done again may have set the same.
			w.behind = append(w.behind, op.Key)
		case w.left && e.TakesSignals:
			w.receive = e
		}
	}
	return slices.DeleteFunc(voids, func(void store.Record) bool { return kept[void.Key] }), doubt
}

func followersByBranch(loaded []*journal.Operation, retry *journal.Retry) map[string][]*journal.Operation {
	followers := map[string][]*journal.Operation{}
	for _, op := range slices.SortedFunc(slices.Values(loaded), func(a, b *journal.Operation) int { return cmp.Compare(a.Place, b.Place) }) {
		if _, independent := slices.BinarySearch(retry.Independent, op.Seq); op.Standing == journal.Optional && op.Finished && !independent {
			followers[op.Branch] = append(followers[op.Branch], op)
		}
	}
	return followers
}

// comeTo reports whether an operation is among those ahead, and passes it.
func (w *way) comeTo(op *journal.Operation) bool {
	at, found := slices.BinarySearchFunc(w.ahead, op.Place, func(ahead *journal.Operation, place float64) int { return cmp.Compare(ahead.Place, place) })
	if found {
		w.left, w.ahead = w.left || at > 0, w.ahead[at+1:]
	}
	return found
}

func otherSignals(receive, step *Event) *durabletype.Error {
	return message{
		reason:   "after the retry, " + shortName(receive.Key) + " may get other signals than the recorded " + withoutArticle(shortName(step.Key)) + " was given",
		recorded: Describe(step.Key, "") + ", on the way that the run took after its failure",
		reached:  receive.Describe() + ", on another way",
		remedy:   "accept if that step doesn't depend on the signals, and else fork the run",
		accepted: "the receive is done anew, and the step's record answers",
	}.cause()
}
