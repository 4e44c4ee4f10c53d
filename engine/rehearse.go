package engine

import (
	"errors"
	"slices"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/repair"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
)

// maxIdleRehearsals bounds the rehearsals of a run with no new record between them.
const maxIdleRehearsals = 3

// rehearsals counts a claim's rehearsals since its run last recorded an operation.
type rehearsals struct{ idle, lastOperation int }

// rehearse judges a run whose code differs from its journal. It executes the run anew if it may go on.
func (c *claim) rehearse(last *rehearsals) *host.Ending {
	w := c.worker
	var update host.Update
	lookup := &store.Lookup{Ref: store.Ref{ID: c.id}, WithInput: true}
	whole := load{lookup: lookup}
	if err := c.write(0, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		messages.EmptyShelf(t, r)
		whole.messageBytes = r.InboxBytes
		whole.read(t, r, &update, store.LightBytes)
		return nil, nil
	}); err != nil {
		return endingOf(err)
	}
	if err := c.loadRest(&whole, &update); err != nil {
		return endingOf(err)
	}
	config, body := &w.options.Executions, w.options.Bodies[lookup.Run.Workflow]
	if found, ending := exec.FindFollowers(c.ctx, config, body, lookup.Run, &update); ending != nil {
		return ending
	} else if found != nil {
		update.History.Records = append(update.History.Records, found...)
		if err := c.storeFollowers(lookup.Run, &update.History, found); err != nil {
			return endingOf(err)
		}
		c.execution = w.newExecution(lookup.Run)
		return c.resume(&update)
	}
	stall := func(cause *durabletype.Error, doubt string) *host.Ending {
		return &host.Ending{Stall: &host.Stall{Cause: cause, Doubt: doubt, Cancelled: update.Row.Cancel != nil}}
	}
	rehearsal := exec.Rehearse(c.ctx, config, body, lookup.Run, &update, nil)
	switch {
	case rehearsal == nil:
		return &host.Ending{Release: true}
	case rehearsal.Outlook == durabletype.Stalls:
		return stall(rehearsal.Cause, rehearsal.Doubt)
	case last.count(rehearsal.LastOperation) > maxIdleRehearsals:
		return stall(durabletype.ErrMismatch.Withf("the function goes another way each time it is replayed; between steps it must do the same thing every time"), "")
	}
	if !rehearsal.SameBuild {
		record, err := rehearsal.Amendment.Record(config.Coder, w.options.Version, nextSeq(&update.History))
		if err != nil {
			return host.Unstorable(err, &update)
		}
		if err := c.storeVerdict(rehearsal, &record, &update); err != nil {
			return endingOf(err)
		}
	}
	c.execution = w.newExecution(lookup.Run)
	c.execution.Follow(rehearsal)
	return c.resume(&update)
}

func (r *rehearsals) count(lastOperation int) int {
	if lastOperation != r.lastOperation {
		*r = rehearsals{lastOperation: lastOperation}
	}
	r.idle++
	return r.idle
}

func endingOf(err error) *host.Ending {
	ending, _ := errors.AsType[*host.Ending](err)
	return ending
}

// storeVerdict commits a verdict, and adds it to the update. Until the run has really reached its records, no build is exact for it.
func (c *claim) storeVerdict(rehearsal *host.Rehearsal, record *store.Record, update *host.Update) error {
	row := &update.Row
	// Code that fits needs no record, unless that must replace what an earlier verdict planned.
	needsRecord := rehearsal.Outlook != durabletype.Fits || row.Build == store.Rehearsed
	row.Build, row.Position = store.Rehearsed, rehearsal.Position
	entry := c.entry(record)
	entry.Repeated = true
	err := c.write(record.Size(), func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		r.Build, r.Position = row.Build, row.Position
		if t.Touch(r); needsRecord {
			t.Batch.Appends = append(t.Batch.Appends, &entry)
		}
		return nil, nil
	})
	if needsRecord {
		update.History.Records = append(update.History.Records, *record)
	}
	return err
}

// storeFollowers commits the records that say what followed a retry's failures, and with which history now ends.
// The labels that those set are taken back, since the function will no longer see them.
func (c *claim) storeFollowers(run *store.Run, history *store.History, found []store.Record) error {
	var labels *store.LabelChanges
	if slices.ContainsFunc(found, func(record store.Record) bool { return journal.SetsLabels(record.Key) }) {
		j, err := c.worker.engine.journalOf(run, history)
		if err != nil {
			return giveUp(err)
		}
		labels = new(repair.LabelChanges(j, run))
	}
	return c.write(0, func(t *transition.Txn, r *transition.Run) (transition.Stage, error) {
		if appendAll(t, &r.Row, found); labels != nil {
			r.LabelChanges = *labels
			t.Touch(r)
		}
		return nil, nil
	})
}
