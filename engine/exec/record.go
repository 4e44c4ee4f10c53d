package exec

import (
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// This file is how an execution's records get to its host. All of it is called with the execution's mu.

// Record commits a record. It doesn't return if the execution is over.
func (b *Branch) Record(record *store.Record) { _ = b.RecordThrough(host.Host.Append, record) }

// RecordThrough is record by another of the host's methods, whose own error it returns.
func (b *Branch) RecordThrough(write func(host.Host, *store.Record) (bool, error), record *store.Record) error {
	var interrupted bool
	b.x.number(record)
	err := b.x.ask(func(h host.Host) (err error) { interrupted, err = write(h, record); return err })
	if err == nil {
		b.recorded(record, interrupted)
	}
	b.ExitIfDead()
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
	if interrupted && x.cancel == nil && !x.paused {
		// So no step begins after the one during which a cancel was accepted, however slow the notice.
		x.refresh(host.Change{})
	}
}

// Fail records an operation's final failure.
func (b *Branch) Fail(key durabletype.Key, cause *durabletype.Error) {
	b.Record(&store.Record{Key: key, Phase: store.PhaseDone, Outcome: b.Failed(key, cause)})
}

// Failed is the outcome of an operation that fails.
func (b *Branch) Failed(key durabletype.Key, cause *durabletype.Error) store.Outcome {
	named := *cause
	if key.Kind == durabletype.KindStep {
		named.Step = key.Name
	}
	return store.Outcome{Failure: b.Coder().EncodeFailure(&named)}
}

// recordAside commits a record that is about the journal, and belongs to no operation. While replay is
// unconfirmed nothing may be written, so the record is then owed.
func (x *Execution) recordAside(record *store.Record) {
	if x.rehearsal != nil {
		return
	}
	if !x.confirmed && x.plan == nil {
		x.owed.records = append(x.owed.records, record)
		return
	}
	x.appendAside(record)
}

func (x *Execution) appendAside(record *store.Record) {
	if x.number(record); record.Kind == durabletype.KindVerdict {
		record.Occurrence = record.Seq
	}
	if x.ask(func(h host.Host) error { _, err := h.Append(record); return err }) == nil {
		x.journal.Apply(record)
	}
}
