package journal

import (
	"cmp"
	"net/url"
	"strconv"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// After a retry the code may leave the way that it took after a failure, and the steps on that way still answer by name.
// Steps of one name are told apart only by number, so the new way must come to as many of them as the old one did, or to none.

// Retry is what a verdict has found out about a retry.
type Retry struct {
	// Doubt names what an operator may accept.
	Doubt string  `json:"doubt"`
	Turns []Turns `json:"turns,omitzero"`
}

// Turns are the steps, children or branches of one name that a branch came to after a failure.
type Turns struct {
	// Key is that of the first, and Until the occurrence that follows the last.
	durabletype.Key
	Until int `json:"until"`
	// Unsure is set if nothing shows that the code comes to the same ones whatever the failure's new outcome.
	Unsure bool `json:"unsure,omitzero"`
}

// Unsorted is what a retry has left for a replay to sort out.
type Unsorted struct {
	Resets []*Operation
	// Later holds the operations that may have followed from them, and says of each whether it was required until then.
	Later map[*Operation]bool
	Doubt string
}

type retryState struct {
	unsorted Unsorted
	// from is the place of the earliest operation that was ever reset. excusing is set until those after it are excused.
	from     float64
	excusing bool

	doubt string
	turns map[string]map[series]Turns
	// succeeded and failed say what has come of the resets so far.
	succeeded, failed bool
	// resumed is set once an operation has been recorded since.
	resumed bool
}

// reset has an operation done again.
func (j *Journal) reset(op *Operation, seq int) {
	// A fork of schema version 1 has resets of operations that it never did.
	if r := &j.retry; op.Done != nil {
		r.from, r.excusing = min(cmp.Or(r.from, op.Place), op.Place), true
		r.unsorted.Resets, r.unsorted.Doubt = append(r.unsorted.Resets, op), "retry:"+strconv.Itoa(seq)
		op.Redo, r.resumed = true, false
	}
	j.setStanding(op, Optional)
	op.Begun, op.Failures, op.Since, op.Done, op.Finished = false, 0, time.Time{}, nil, false
}

// excuseFollowers makes optional all that may have followed from the operations that have just been reset.
func (j *Journal) excuseFollowers() {
	r := &j.retry
	if !r.excusing {
		return
	}
	r.excusing, r.turns = false, nil
	for _, op := range j.loaded {
		if op.Place > r.from && !op.Reached && !op.Redo && (op.Standing == Required || op.Standing == Optional) {
			put(&r.unsorted.Later, op, op.Standing == Required)
			j.setStanding(op, Optional)
		}
	}
}

// wentOn notes an operation's record. If there is any after a retry that was never sorted out, an older program has written it.
func (r *retryState) wentOn(op *Operation, record *store.Record) {
	if r.resumed = true; r.unsorted.Resets != nil {
		r.unsorted = Unsorted{}
	}
	if op.Redo && record.Phase == store.PhaseDone {
		again := record.Failure != "" || TimedOut(record)
		op.Redo, r.failed, r.succeeded = false, r.failed || again, r.succeeded || !again
	}
}

func (r *retryState) sorted(retry *Retry) {
	*r = retryState{from: r.from, doubt: retry.Doubt}
	for _, turns := range retry.Turns {
		ofBranch := r.turns[turns.Branch]
		put(&ofBranch, series{turns.Kind, turns.Name}, turns)
		put(&r.turns, turns.Branch, ofBranch)
	}
}

// AwaitsRedo reports whether a retry has reset an operation, and the run is sure not to have gone past it since.
// A program of schema version 1 went past a child's success with no record.
func (j *Journal) AwaitsRedo(op *Operation) bool {
	return op.Redo && (!j.retry.resumed || j.Pending == 0)
}

// Unsorted returns what the latest retry has left to sort out, or nil if there is nothing.
func (j *Journal) Unsorted() *Unsorted {
	if len(j.retry.unsorted.Later) == 0 {
		return nil
	}
	return &j.retry.unsorted
}

// HasTurns reports whether the branch has turns to count. If every retried failure has come again, the code is on its old way.
func (c *Cursor) HasTurns() bool {
	r := &c.journal.retry
	return r.turns[c.Path] != nil && (r.succeeded || !r.failed)
}

// DoubtfulTurn returns the turns among which one that the branch is beginning can't be placed, if so.
func (c *Cursor) DoubtfulTurn(key durabletype.Key) *Turns {
	turns, found := c.journal.retry.turns[c.Path][series{key.Kind, key.Name}]
	if found && (key.Occurrence >= turns.Until || turns.Unsure && key.Occurrence >= turns.Occurrence) {
		return &turns
	}
	return nil
}

// UnfinishedTurns returns turns of which the branch has begun some and not all, if there are any.
func (c *Cursor) UnfinishedTurns() *Turns {
	for name, turns := range c.journal.retry.turns[c.Path] {
		if begun := c.begun[name]; turns.Occurrence < begun && begun < turns.Until {
			return &turns
		}
	}
	return nil
}

// RetryDoubt names what an operator may accept about the latest retry's turns.
func (j *Journal) RetryDoubt() string { return j.retry.doubt }

// BranchKey is the key by which a branch is numbered among those that its parent starts.
func BranchKey(path string) durabletype.Key {
	parent := Parent(path)
	escaped, occurrence := splitOccurrence(path[len(parent)+1:])
	name, _ := url.PathUnescape(escaped)
	return durabletype.Key{Branch: parent, Kind: kindBranch, Name: name, Occurrence: occurrence}
}
