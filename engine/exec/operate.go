package exec

import (
	"cmp"
	"strconv"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is how a branch gets from what its code asks for to a recorded outcome.
// All of it is called with the execution's mu.

// Request is an operation as the code asks for it.
type Request struct {
	Kind durabletype.Kind
	Name string
	// Digest is a wait's durations or a hash of what is published.
	Digest string
	// Topics are those of the messages that a wait could end on.
	Topics []string
	// Anonymous operations have no name of the programmer's choosing to tell one from another.
	Anonymous bool
	// Harmless operations have no effect, and are never part of a change to the code.
	Harmless bool
	// Winner, if set, returns the branch whose finishing a record says has ended the wait, if one did.
	Winner func(done *store.Record) *Branch
	// GivesWay is set if a cancel has it fail with no effect, for which it needs no lock.
	GivesWay bool
	steps.Edit
}

// Actions is how to bring an operation that has no final record to one.
type Actions struct {
	// Known, if set, may be able to answer with no record.
	Known func() *store.Record
	// Advance must record something, or block.
	Advance func(op *journal.Operation)
	// Invent answers in a rehearsal, with no effect, if it can.
	Invent func(op *journal.Operation) Invention
}

// Begin checks an operation's name, and enters it.
func (b *Branch) Begin(what, name string, problem error) error {
	if err := cmp.Or(problem, durabletype.CheckName(what, name)); err != nil {
		return err
	}
	return b.Enter()
}

// Operate returns the final record of the branch's next operation, and the digest that was recorded for it.
func (b *Branch) Operate(r *Request, do Actions) (done *store.Record, digest string) {
	x, wasReplaying := b.x, b.replaying
	op, contested := b.cursor.Enter(r.Kind, r.Name, r.Digest, r.Was)
	defer func() { b.at = Request{}; b.cursor.Leave(op) }()
	b.at, b.replaying, b.lastDone = *r, true, 0
	if contested {
		b.StallOn(verdict.Contested(b.event(r, op)), "")
	}
	if x.findsFollowers() {
		b.holdAt(r, op)
	} else if b.cursor.HasTurns() {
		b.stallOnTurns(b.cursor.BeginTurn(op.Key))
	}
	permitted := b.check(r, op)
	for op.Done == nil {
		var known *store.Record
		if do.Known != nil {
			known = do.Known()
		}
		// Only a record tells a later retry that an earlier one is done with the operation.
		if known != nil && (x.rehearsal != nil || b.wasCut() || !x.journal.AwaitsRedo(op)) {
			b.replaying = wasReplaying && x.journal.Pending > 0
			return known, ""
		}
		b.advanced = b.advanced || r.Kind != durabletype.KindMark || !r.Added
		switch {
		case b.wasCut():
			b.block(Blocker{ready: func() bool { return op.Done != nil || !b.wasCut() || do.Known != nil && do.Known() != nil }})
		case x.rehearsal != nil:
			b.undoCuts()
			return b.invent(op, do.Invent(op)), ""
		case !x.mayAct(permitted):
			b.block(Blocker{awaitsReplay: true, ready: func() bool { return op.Done != nil || x.confirmed && x.stall == nil }})
		case x.journal.Full():
			b.FailRun(b.Coder().EncodeFailure(durabletype.ErrTooLarge.Withf("the run's history has reached its limit of %d records or %d bytes; "+
				"use ContinueAsNew, or split the work among children", durabletype.MaxRecords, durabletype.MaxHistoryBytes)))
		case op.Redo && b.cursor.Passed(op):
			b.moveLast(op) // The branch's new way has recorded more before this failure than the old did.
		case len(x.kept.Keep)+len(x.kept.Places) > 0:
			b.storeKept()
		case known != nil:
			b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: known.Outcome})
		case b.missingLock(r) != nil:
			b.regainLock(r, op)
		default:
			b.undoCuts()
			do.Advance(op)
		}
	}
	b.lastDone = op.Done.Seq
	return op.Done, op.Digest
}

// Cancel returns the cancel that an operation must give way to, or nil.
func (b *Branch) Cancel(ignoresCancel bool) *durabletype.Error {
	if ignoresCancel {
		return nil
	}
	if b.x.cancel == nil && b.x.journal.Cancelled(b.cursor.Path) {
		return errBranchCancelled
	}
	return b.x.cancel
}

// Open returns a recorded outcome to workflow code. One that it would misread stalls the run.
func (b *Branch) Open(key durabletype.Key, outcome store.Outcome, out any) error {
	what := func() string {
		return "the record of " + verdict.Describe(durabletype.Key{Kind: key.Kind, Name: key.Name}, "")
	}
	if outcome.Failure == "" {
		if outcome.Value != "" { // An invented answer has none.
			b.Decode(outcome.Value, out, durabletype.ErrMismatch, what)
		}
		return nil
	}
	var cause *durabletype.Error
	b.Decode(outcome.Failure, &cause, durabletype.ErrMismatch, what)
	b.x.cancelShown = b.x.cancelShown || b.x.cancel != nil && b.x.cancel.Code == cause.Code && b.x.cancel.Message == cause.Message
	return b.HandOut(cause)
}

// HandOut notes which record an error comes from, so that a retry knows what the run's ending is made of.
func (b *Branch) HandOut(cause *durabletype.Error) error {
	if b.x.sources == nil {
		b.x.sources = failure.Sources{}
	}
	b.x.sources[cause] = b.lastDone
	return cause
}

// Decode reads a stored value for workflow code, or stalls the run with an error of a kind.
func (b *Branch) Decode(value store.Payload, out any, kind *durabletype.Error, what func() string) {
	if err := b.TryDecode(value, out, kind, what); err != nil {
		b.stallUnreadable(kind, what(), err)
	}
}

func (b *Branch) stallUnreadable(kind *durabletype.Error, what string, err error) {
	b.StallOn(kind.Withf("%s can't be read at %s: %v; deploy code that can read it, or restore its key and retry the run", what, b.Site()(), err), "")
}

// TryDecode is decode that returns the error of a value which doesn't decode at all.
func (b *Branch) TryDecode(value store.Payload, out any, kind *durabletype.Error, what func() string) (err error) {
	coder := b.x.config.Coder
	var doubt error
	b.x.unlocked(func() {
		if doubt, err = coder.DecodeChecked(value, out); doubt != nil && err == nil && coder.Holds(value, out) {
			doubt = nil // The type's own marshaller writes keys that it doesn't read.
		}
	})
	if err == nil && doubt != nil {
		b.StallUnlessAccepted("value:"+store.DerivedID(store.ID{}, doubt.Error()).String(), func() *durabletype.Error {
			return kind.Withf("%s would be misread at %s: %v\n"+
				"  to settle:   if a field was renamed, keep its stored name in a json tag; if one was removed and another added, keep the old one for now\n"+
				"  if accepted: the field reads as its zero value", what(), b.Site()(), doubt)
		})
	}
	return err
}

// OperationID names an operation across attempts, workers and versions.
func (b *Branch) OperationID(key durabletype.Key) store.ID {
	return store.DerivedID(b.x.id, strconv.Itoa(b.x.round), key.Branch, string(key.Kind), key.Name, strconv.Itoa(key.Occurrence))
}
