package exec

import (
	"cmp"
	"strconv"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is how a branch gets from an operation's key to its recorded outcome.
// All of it is called with the execution's mu.

// operate returns the final record of the branch's next operation of a kind and name.
// While the journal has none, it calls advance, which must record something or block.
func (b *Branch) operate(kind durabletype.Kind, name string, advance func(key durabletype.Key, op *journal.Operation)) *store.Record {
	return b.operateUnless(kind, name, nil, advance)
}

// operateUnless is operate for an operation that known may be able to answer with no record.
func (b *Branch) operateUnless(kind durabletype.Kind, name string, known func(durabletype.Key) *store.Record, advance func(key durabletype.Key, op *journal.Operation)) *store.Record {
	x, key := b.x, b.nextKey(kind, name)
	if tracer := x.config.Tracer; tracer != nil {
		tracer.Reached(x.identity.UID, key)
	}
	unmatched := len(x.journal.UnmatchedOnce)
	op := x.journal.Open(key)
	defer x.journal.Close(key, op)
	if unmatched > 0 {
		x.releaseNewOnce()
	}
	b.replaying = true
	for op.Done == nil {
		if known != nil {
			if done := known(key); done != nil {
				return done
			}
		}
		if b.wasCut() {
			b.block(blocker{ready: func() bool { return op.Done != nil || !b.wasCut() || known != nil && known(key) != nil }})
			continue
		}
		b.undoCuts()
		if x.journal.Full() {
			b.halt(durabletype.ErrTooLarge.Withf("the run's history has reached its limit of %d records or %d bytes; "+
				"use ContinueAsNew, or split the work among children", durabletype.MaxRecords, durabletype.MaxHistoryBytes))
		}
		advance(key, op)
	}
	return op.Done
}

// releaseNewOnce lets new at-most-once steps begin if replay has matched all the recorded ones.
func (x *Execution) releaseNewOnce() {
	if len(x.journal.UnmatchedOnce) == 0 && x.newOnceWaits {
		x.newOnceWaits = false
		x.wakeReady()
	}
}

func (b *Branch) halt(cause *durabletype.Error) {
	b.x.halt(cause)
	b.exitIfDead()
}

// cancelled reports whether an operation must give way to the run's cancel.
func (x *Execution) cancelled(ignoresCancel bool) bool { return x.cancel != nil && !ignoresCancel }

// record commits a record. It doesn't return if the execution is over.
func (b *Branch) record(record *store.Record) { _ = b.recordThrough(Host.Append, record) }

// recordThrough is record by another of the host's methods, whose own error it returns.
func (b *Branch) recordThrough(write func(Host, *store.Record) (bool, error), record *store.Record) error {
	var interrupted bool
	b.x.number(record)
	err := b.x.ask(func(h Host) (err error) { interrupted, err = write(h, record); return err })
	if err == nil {
		b.recorded(record, interrupted)
	}
	b.exitIfDead()
	return err
}

func (x *Execution) number(record *store.Record) {
	x.issuedSeq = max(x.issuedSeq, x.journal.LastSeq) + 1
	record.Seq = x.issuedSeq
}

// recorded takes in a committed record.
func (b *Branch) recorded(record *store.Record, interrupted bool) {
	x := b.x
	if x.ending != nil {
		return
	}
	x.journal.Apply(record)
	x.readClock(record.At)
	b.replaying = false
	if x.crashed {
		x.crashed = false
		x.refresh(Change{Progressed: true})
	} else if interrupted && x.cancel == nil && !x.paused {
		// So no step begins after the one during which a cancel was accepted, however slow the notice.
		x.refresh(Change{})
	}
}

// fail records an operation's final failure.
func (b *Branch) fail(key durabletype.Key, cause *durabletype.Error) {
	b.record(&store.Record{Key: key, Phase: store.PhaseDone, Outcome: b.x.failed(key, cause)})
}

func (x *Execution) failed(key durabletype.Key, cause *durabletype.Error) store.Outcome {
	named := *cause
	if key.Kind == durabletype.KindStep {
		named.Step = key.Name
	}
	return store.Outcome{Failure: x.config.Coder.EncodeFailure(&named)}
}

// open returns a recorded outcome to workflow code. One that no longer decodes stops the run.
func (b *Branch) open(key durabletype.Key, outcome store.Outcome, out any) error {
	p := b.x.config.Coder
	var cause *durabletype.Error
	var err error
	b.x.unlocked(func() {
		if outcome.Failure != "" {
			err = p.Decode(outcome.Failure, &cause)
		} else {
			err = p.Decode(outcome.Value, out)
		}
	})
	if err != nil {
		b.halt(durabletype.ErrMismatch.Withf("the record of %s %q can't be replayed: %v; fix the code, then retry the run", key.Kind, key.Name, err))
	}
	if cause != nil {
		b.x.cancelShown = b.x.cancelShown || b.x.cancel != nil && b.x.cancel.Code == cause.Code
		return cause
	}
	return nil
}

func (b *Branch) recordPanic(cause *durabletype.Error) error {
	done := b.operate(durabletype.KindMark, "panic", func(key durabletype.Key, _ *journal.Operation) { b.fail(key, cause) })
	return b.open(done.Key, done.Outcome, nil)
}

// operationID names an operation across attempts, workers and versions.
func (x *Execution) operationID(key durabletype.Key) string {
	return store.DerivedID(x.id, strconv.Itoa(x.round), key.Branch, string(key.Kind), key.Name, strconv.Itoa(key.Occurrence)).String()
}

// begin checks an operation's name, and enters it.
func (b *Branch) begin(what, name string, problem error) error {
	if err := cmp.Or(problem, durabletype.CheckName(what, name)); err != nil {
		return err
	}
	return b.enter()
}
