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
// Steps of one name are told apart only by number. Take a loop that charges each order, and ships it if that worked:
// after "charge" failed for the first order, the only recorded "ship" is the second's, and the new way would give it
// to the first. So the new way must come to as many of each name as the old one did, in the same order, or to none.

// Retry is what a verdict has found out about a retry.
type Retry struct {
	// Doubt names what an operator may accept.
	Doubt string  `json:"doubt"`
	Turns []Turns `json:"turns,omitzero"`
	// Independent lists the operations that were recorded after a failure, and did not follow from it. Build is known
	// to reach them, though a Map's limit may keep it from that until the failure is done again. Any other must show that it does.
	Independent []int  `json:"independent,omitzero"`
	Build       string `json:"build,omitzero"`
}

// Turns are the steps, children or branches of one name that a branch came to after a failure.
// With no name, they are all the branches that it started, as a Map does for its items.
type Turns struct {
	// Key is that of the first, and Until the occurrence that follows the last.
	durabletype.Key
	Until int `json:"until"`
	// Place is that of the first step or child, in a branch whose way the failure may have changed.
	Place float64 `json:"place,omitzero"`
	// Repeated is set for a name that the branch used more than once, other than the failure's own. The code may well
	// use it as often on the new way, and mean others.
	Repeated bool `json:"repeated,omitzero"`
}

// PendingRetry is a retry whose followers have yet to be found.
type PendingRetry struct {
	Resets []*Operation
	// WasRequired has an entry for each operation that may have followed from them.
	WasRequired map[*Operation]bool
	Doubt       string
}

type retryState struct {
	pending PendingRetry
	// from is the place of the earliest operation that was ever reset.
	from float64
	// newResets is set from a reset until what came after it has been made optional.
	newResets bool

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
		r.from, r.newResets = min(cmp.Or(r.from, op.Place), op.Place), true
		r.pending.Resets, r.pending.Doubt = append(r.pending.Resets, op), "retry:"+strconv.Itoa(seq)
		op.Redo, r.resumed = true, false
	}
	j.setStanding(op, Optional)
	op.Begun, op.Failures, op.Since, op.Done, op.Finished = false, 0, time.Time{}, nil, false
}

// excuseFollowers makes optional all that may have followed from the operations that have just been reset.
func (j *Journal) excuseFollowers() {
	r := &j.retry
	if !r.newResets {
		return
	}
	r.newResets, r.turns = false, nil
	for _, op := range j.loaded {
		op.Started = time.Time{} // Like the run, each step that is unfinished gets its whole time anew.
		// A race may have begun before the failure that ended it.
		later := op.Place > r.from || op.Kind == durabletype.KindWait && op.Done != nil && float64(op.Done.Seq) > r.from
		if later && !op.Reached && !op.Redo && (op.Standing == Required || op.Standing == Optional) {
			put(&r.pending.WasRequired, op, op.Standing == Required)
			j.setStanding(op, Optional)
		}
	}
}

// apply takes in an operation's record. One that follows a pending retry is an older program's, which has taken the run on without finding followers.
func (r *retryState) apply(op *Operation, record *store.Record) {
	if r.resumed = true; r.pending.Resets != nil {
		r.pending = PendingRetry{}
	}
	if op.Redo && record.Phase == store.PhaseDone {
		again := record.Failure != "" || TimedOut(record)
		op.Redo, r.failed, r.succeeded = false, r.failed || again, r.succeeded || !again
	}
}

func (j *Journal) amendRetry(retry *Retry) {
	r := &j.retry
	*r = retryState{from: r.from, doubt: retry.Doubt}
	for _, turns := range retry.Turns {
		ofBranch := r.turns[turns.Branch]
		put(&ofBranch, series{turns.Kind, turns.Name}, turns)
		put(&r.turns, turns.Branch, ofBranch)
	}
	for _, seq := range retry.Independent {
		if op := j.bySeq(seq); op != nil && retry.Build != j.build {
			j.setStanding(op, Required)
		}
	}
}

// AwaitsRedo reports whether a retry has reset an operation, and the run is sure not to have gone past it since.
// A program of schema version 1 went past a child's success with no record.
func (j *Journal) AwaitsRedo(op *Operation) bool {
	return op.Redo && (!j.retry.resumed || j.Pending == 0)
}

// PendingRetry returns the latest retry if its followers have yet to be found, and it may have any.
func (j *Journal) PendingRetry() *PendingRetry {
	if len(j.retry.pending.WasRequired) == 0 {
		return nil
	}
	return &j.retry.pending
}

// HasTurns reports whether the branch has turns to count. If every retried failure has come again, the code is on its old way.
func (c *Cursor) HasTurns() bool {
	r := &c.journal.retry
	return r.turns[c.Path] != nil && (r.succeeded || !r.failed)
}

// AllBranches is the key of the turns that are all of a branch's own branches.
func AllBranches(path string) durabletype.Key { return durabletype.Key{Branch: path, Kind: kindBranch} }

// BeginTurn notes that the branch begins an operation. It returns the turns among which that can't be placed, if so.
func (c *Cursor) BeginTurn(key durabletype.Key) *Turns {
	turns, found := c.journal.retry.turns[c.Path][series{key.Kind, key.Name}]
	switch {
	case !found || key.Occurrence < turns.Occurrence:
	case key.Occurrence >= turns.Until || turns.Repeated:
		return &turns
	case key.Occurrence > turns.Occurrence || turns.Place == 0:
	case turns.Place < c.lastTurn:
		return &turns
	default:
		c.lastTurn = turns.Place
	}
	return nil
}

// BeginBranch is BeginTurn for a branch that this one starts.
func (c *Cursor) BeginBranch(path string) *Turns {
	if all, found := c.journal.retry.turns[c.Path][series{kind: kindBranch}]; found && !c.journal.HasBranch(path) {
		return &all
	}
	return c.BeginTurn(BranchKey(path))
}

// UnfinishedTurns returns turns of which the branch has begun some and not all, if there are any.
func (c *Cursor) UnfinishedTurns() *Turns {
	for name, turns := range c.journal.retry.turns[c.Path] {
		begun := c.begun[name]
		if turns.Key == AllBranches(c.Path) {
			begun = c.started
		}
		if turns.Occurrence < begun && begun < turns.Until {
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
