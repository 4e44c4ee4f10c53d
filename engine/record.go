package engine

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// This file is how a branch gets from an operation's key to its recorded outcome.
// All of it is called with the execution's mu.

// operate returns the final record of the branch's next operation of a kind and name.
// While the journal has none, it calls advance, which must record something or block.
func (b *Branch) operate(kind durabletype.Kind, name string, advance func(key durabletype.Key, op *operation)) *Record {
	return b.operateUnless(kind, name, nil, advance)
}

// operateUnless is operate for an operation that known may be able to answer with no record.
func (b *Branch) operateUnless(kind durabletype.Kind, name string, known func(durabletype.Key) *Record, advance func(key durabletype.Key, op *operation)) *Record {
	x, key := b.x, b.nextKey(kind, name)
	if tracer := x.worker.options.Tracer; tracer != nil {
		tracer.Reached(x.identity.UID, key)
	}
	unmatched := len(x.journal.unmatchedOnce)
	op := x.journal.open(key)
	defer x.journal.close(key, op)
	if unmatched > 0 {
		x.releaseNewOnce()
	}
	b.replaying = true
	for op.done == nil {
		if known != nil {
			if done := known(key); done != nil {
				return done
			}
		}
		if b.wasCut() {
			b.block(blocker{ready: func() bool { return op.done != nil || !b.wasCut() || known != nil && known(key) != nil }})
			continue
		}
		b.reprieve()
		if x.journal.full() {
			b.halt(durabletype.ErrTooLarge.Withf("the run's history has reached its limit of %d records or %d bytes; "+
				"use ContinueAsNew, or split the work among children", durabletype.MaxRecords, durabletype.MaxHistoryBytes))
		}
		advance(key, op)
	}
	return op.done
}

// releaseNewOnce lets new at-most-once steps begin if replay has matched all the recorded ones.
func (x *execution) releaseNewOnce() {
	if len(x.journal.unmatchedOnce) == 0 && x.newOnceWaits {
		x.newOnceWaits = false
		x.wakeReady()
	}
}

func (b *Branch) halt(failure *durabletype.Error) {
	b.x.halt(failure)
	b.exitIfDead()
}

// cancelled reports whether an operation must give way to the run's cancel.
func (x *execution) cancelled(shielded bool) bool { return x.cancel != nil && !shielded }

// recording is a record on its way to the store. A branch has one at a time, and reuses it.
type recording struct {
	transition
	Append
}

// record commits a record. It doesn't return if the execution is over.
func (b *Branch) record(record *Record) {
	x := b.x
	if b.recording == nil {
		b.recording = &recording{transition: transition{done: make(chan struct{}, 1)}}
	}
	r := b.recording
	r.Append = x.nextAppend(record)
	r.transition = transition{entry: &r.Append, size: record.size(), done: r.done}
	x.commit(x.worker.engine.records, &r.transition)
	b.recorded(&r.Append)
	r.Record = nil
}

// recordWith commits a final record together with other changes. change must call write exactly once.
func (b *Branch) recordWith(key durabletype.Key, size int, change func(t *txn, r *row, write func(Outcome)) (stage, error)) {
	x := b.x
	entry := new(x.nextAppend(&Record{Key: key, Phase: PhaseDone}))
	tried := false
	attempt := func(t *txn, r *row) (stage, error) {
		tried = true
		return change(t, r, func(outcome Outcome) {
			entry.Record.Outcome = outcome
			t.batch.Appends = append(t.batch.Appends, entry)
		})
	}
	x.write(size, x.fenced(func(t *txn, r *row) (stage, error) {
		if !tried {
			return attempt(t, r)
		}
		// The last try may have committed, and with another outcome than a new one would have.
		tail := &History{Run: r.ID, AfterRecord: entry.Record.Seq - 1, AfterMessage: Skip}
		t.batch.Histories = append(t.batch.Histories, tail)
		return func(t *txn) (stage, error) {
			if len(tail.Records) == 0 || tail.Records[0].Seq != entry.Record.Seq {
				return attempt(t, r)
			}
			*entry.Record = tail.Records[0]
			return nil, nil
		}, nil
	}))
	b.recorded(entry)
}

func (x *execution) nextAppend(record *Record) Append {
	x.issuedSeq = max(x.issuedSeq, x.journal.lastSeq) + 1
	record.Seq = x.issuedSeq
	return Append{Run: x.id, Epoch: x.epoch, Record: record}
}

func (a *Append) err() error {
	switch a.Verdict {
	case Busy:
		return errBusy
	case Fenced:
		return errFenced
	}
	return nil
}

// recorded takes in a committed record.
func (b *Branch) recorded(entry *Append) {
	x := b.x
	if x.fate == nil {
		x.journal.apply(entry.Record)
		x.readClock(entry.Record.At)
		b.replaying = false
		if x.crashed {
			x.crashed = false
			x.refresh(func(t *txn, r *row) { r.Crashes = 0; t.touch(r) })
			x.claim.clearSuspicion()
		} else if entry.Verdict == WrittenFlagged && x.cancel == nil && !x.paused {
			// So no step begins after the one during which a cancel was accepted, however slow the notice.
			x.refresh(nil)
		}
	}
	b.exitIfDead()
}

// fail records an operation's final failure.
func (b *Branch) fail(key durabletype.Key, failure *durabletype.Error) {
	b.record(&Record{Key: key, Phase: PhaseDone, Outcome: b.x.failed(key, failure)})
}

func (x *execution) failed(key durabletype.Key, failure *durabletype.Error) Outcome {
	named := *failure
	if key.Kind == durabletype.KindStep {
		named.Step = key.Name
	}
	return Outcome{Failure: x.worker.engine.payloads.encodeFailure(&named)}
}

// open returns a recorded outcome to workflow code. One that no longer decodes stops the run.
func (b *Branch) open(key durabletype.Key, outcome Outcome, out any) error {
	p := b.x.worker.engine.payloads
	var failure *durabletype.Error
	var err error
	b.x.unlocked(func() {
		if outcome.Failure != "" {
			err = p.decode(outcome.Failure, &failure)
		} else {
			err = p.decode(outcome.Value, out)
		}
	})
	if err != nil {
		b.halt(durabletype.ErrMismatch.Withf("the record of %s %q can't be replayed: %v; fix the code, then retry the run", key.Kind, key.Name, err))
	}
	if failure != nil {
		b.x.cancelShown = b.x.cancelShown || b.x.cancel != nil && b.x.cancel.Code == failure.Code
		return failure
	}
	return nil
}

func (b *Branch) recordPanic(failure *durabletype.Error) error {
	done := b.operate(durabletype.KindMark, "panic", func(key durabletype.Key, _ *operation) { b.fail(key, failure) })
	return b.open(done.Key, done.Outcome, nil)
}

// plainValue encodes one of the engine's own values, which hold nothing of the user's.
func plainValue(value any) Outcome {
	text, _ := json.Marshal(value)
	return Outcome{Value: Payload(text)}
}

// derivedID is the same for the same parts, and differs otherwise.
func derivedID(space ID, parts ...string) ID {
	return uuid.NewSHA1(space, []byte(strings.Join(parts, "\x00")))
}

// operationID names an operation across attempts, workers and versions.
func (x *execution) operationID(key durabletype.Key) string {
	return derivedID(x.id, strconv.Itoa(x.round), key.Branch, string(key.Kind), key.Name, strconv.Itoa(key.Occurrence)).String()
}

// begin checks an operation's name, and enters it.
func (b *Branch) begin(what, name string, problem error) error {
	if err := cmp.Or(problem, durabletype.CheckName(what, name)); err != nil {
		return err
	}
	return b.enter()
}
