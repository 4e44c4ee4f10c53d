package exec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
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

// request is an operation as the code asks for it.
type request struct {
	kind durabletype.Kind
	name string
	// digest is a wait's durations or a hash of what is published.
	digest string
	// topics are those of the messages that a wait could end on.
	topics []string
	// anonymous operations have no name of the programmer's choosing to tell one from another.
	anonymous bool
	// harmless operations have no effect, and are never part of a change to the code.
	harmless bool
	steps.Edit
}

// actions is how to bring an operation that has no final record to one.
type actions struct {
	// known, if set, may be able to answer with no record.
	known func() *store.Record
	// advance must record something, or block.
	advance func(op *journal.Operation)
	// invent answers in a rehearsal, with no effect, if it can.
	invent func(op *journal.Operation) invention
}

// begin checks an operation's name, and enters it.
func (b *Branch) begin(what, name string, problem error) error {
	if err := cmp.Or(problem, durabletype.CheckName(what, name)); err != nil {
		return err
	}
	return b.enter()
}

// operate returns the final record of the branch's next operation, and the digest that was recorded for it.
func (b *Branch) operate(r *request, do actions) (done *store.Record, digest string) {
	x := b.x
	op, contested := b.cursor.Enter(r.kind, r.name, r.digest, r.Was)
	defer func() { b.at = request{}; b.cursor.Leave(op) }()
	b.at, b.replaying, b.lastDone = *r, true, 0
	if contested {
		b.stallOn(verdict.Contested(b.event(r, op)), "")
	}
	b.checkRetry(op)
	permitted := b.check(r, op)
	for op.Done == nil {
		if do.known != nil {
			if done := do.known(); done != nil {
				return done, ""
			}
		}
		b.advanced = b.advanced || r.kind != durabletype.KindMark || !r.Added
		switch {
		case b.wasCut():
			known := do.known != nil
			b.block(blocker{ready: func() bool { return op.Done != nil || !b.wasCut() || known && b.childSucceeded() }})
		case x.rehearsal != nil:
			b.undoCuts()
			return b.invent(op, do.invent(op)), ""
		case !x.mayAct(permitted):
			b.block(blocker{awaitsReplay: true, ready: func() bool { return op.Done != nil || x.confirmed && x.stall == nil }})
		case x.journal.Full():
			x.fail(durabletype.ErrTooLarge.Withf("the run's history has reached its limit of %d records or %d bytes; "+
				"use ContinueAsNew, or split the work among children", durabletype.MaxRecords, durabletype.MaxHistoryBytes))
			b.exitIfDead()
		default:
			b.undoCuts()
			do.advance(op)
		}
	}
	b.lastDone = op.Done.Seq
	return op.Done, op.Digest
}

// cancelled reports whether an operation must give way to the run's cancel.
func (x *Execution) cancelled(ignoresCancel bool) bool { return x.cancel != nil && !ignoresCancel }

// open returns a recorded outcome to workflow code. One that it would misread stalls the run.
func (b *Branch) open(key durabletype.Key, outcome store.Outcome, out any) error {
	what := func() string {
		return "the record of " + verdict.Describe(durabletype.Key{Kind: key.Kind, Name: key.Name}, "")
	}
	if outcome.Failure == "" {
		if outcome.Value != "" { // An invented answer has none.
			b.decode(outcome.Value, out, durabletype.ErrMismatch, what)
		}
		return nil
	}
	var cause *durabletype.Error
	b.decode(outcome.Failure, &cause, durabletype.ErrMismatch, what)
	b.x.cancelShown = b.x.cancelShown || b.x.cancel != nil && b.x.cancel.Code == cause.Code
	return b.handOut(cause)
}

// handOut notes which record an error comes from, so that a retry knows what the run's ending is made of.
func (b *Branch) handOut(cause *durabletype.Error) error {
	if b.x.sources == nil {
		b.x.sources = failure.Sources{}
	}
	b.x.sources[cause] = b.lastDone
	return cause
}

// decode reads a stored value for workflow code, or stalls the run with an error of a kind.
func (b *Branch) decode(value store.Payload, out any, kind *durabletype.Error, what func() string) {
	if err := b.tryDecode(value, out, kind, what); err != nil {
		b.stallOn(kind.Withf("%s can't be read at %s: %v; deploy code that can read it, or restore its key and retry the run", what(), b.site()(), err), "")
	}
}

// tryDecode is decode that returns the error of a value which doesn't decode at all.
func (b *Branch) tryDecode(value store.Payload, out any, kind *durabletype.Error, what func() string) (err error) {
	coder := b.x.config.Coder
	var doubt error
	b.x.unlocked(func() {
		if doubt, err = coder.DecodeChecked(value, out); doubt != nil && err == nil && coder.Holds(value, out) {
			doubt = nil // The type's own marshaller writes keys that it doesn't read.
		}
	})
	if err == nil && doubt != nil {
		b.stallUnlessAccepted("value:"+hash(doubt.Error()), func() *durabletype.Error {
			return kind.Withf("%s would be misread at %s: %v\n"+
				"  to settle:   if a field was renamed, keep its stored name in a json tag; if one was removed and another added, keep the old one for now\n"+
				"  if accepted: the field reads as its zero value", what(), b.site()(), doubt)
		})
	}
	return err
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// operationID names an operation across attempts, workers and versions.
func (x *Execution) operationID(key durabletype.Key) string {
	return store.DerivedID(x.id, strconv.Itoa(x.round), key.Branch, string(key.Kind), key.Name, strconv.Itoa(key.Occurrence)).String()
}
