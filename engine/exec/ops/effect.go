package ops

import (
	"strconv"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/intercepted"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/verdict"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Effect is a change to the store that workflow code makes once, in the same commit as its record.
type Effect struct {
	// Name tells it from other effects. Anonymous is set if that is not of the programmer's choosing.
	Name      string
	Anonymous bool
	// Digest is set if it is found by that too. Its record must then hold it.
	Digest string
	// Content is a hash of what it sends, if its name doesn't say. Its record must then hold that.
	Content string
	// Kind is a mark's if a retry may do it again whenever it followed the failure, and a step's if its record is then to answer.
	Kind          durabletype.Kind
	IgnoresCancel bool
	steps.Edit
	Change host.Effect
	// Intercept, if set, wraps the write. It is called inside the operation.
	Intercept func(intercepted.Write) intercepted.Write
}

// Do makes an effect, unless it is recorded, and decodes its outcome into out, which may be nil. A rehearsal leaves out at its zero value.
func Do(b *exec.Branch, e *Effect, out any) error {
	if err := b.Enter(); err != nil {
		return err
	}
	defer b.End()
	write := func(h host.Host, record *store.Record) (bool, error) { return h.Apply(record, e.Change) }
	done, _ := b.Operate(&exec.Request{Kind: e.Kind, Name: e.Name, Digest: e.Digest, Anonymous: e.Anonymous, Edit: e.Edit, GivesWay: !e.IgnoresCancel}, exec.Actions{
		Advance: func(op *journal.Operation) {
			write := write
			if e.Intercept != nil {
				write = e.Intercept(write)
			}
			if cancel := b.Cancel(e.IgnoresCancel); cancel != nil {
				b.Fail(op.Key, cancel)
			} else if e.Kind == durabletype.KindStep && b.HeldBack() {
				b.Await(op, e.IgnoresCancel, exec.Blocker{BeforeStep: true}, func() bool { return !b.HeldBack() })
			} else if err := b.RecordThrough(write, &store.Record{Key: op.Key, Phase: store.PhaseDone}); err != nil {
				b.Fail(op.Key, failure.Of(err))
			}
		},
		Invent: func(op *journal.Operation) exec.Invention {
			if b.Cancel(e.IgnoresCancel) != nil {
				return b.InventCancel(op)
			}
			return exec.Invention{Guessed: out != nil}
		},
	})
	if e.Content != "" && b.Journal().LastStanding != journal.Required {
		return checkContent(b, done, e.Content)
	}
	return b.Open(done.Key, done.Outcome, out)
}

// checkContent opens a record that a retry or a change has left behind. If it is of other content, it may be another effect's.
func checkContent(b *exec.Branch, done *store.Record, content string) error {
	recorded := content
	err := b.Open(done.Key, done.Outcome, &recorded)
	if recorded != content {
		b.StallUnlessAccepted("content:"+strconv.Itoa(done.Seq), func() *durabletype.Error {
			return durabletype.ErrMismatch.Withf("the recorded %s had another value than the one at %s, so it may be another\n"+
				"  to settle:   if this one is to be sent too, send it yourself, and accept\n"+
				"  if accepted: the record answers, and nothing is sent", verdict.Describe(done.Key, ""), b.Site()())
		})
	}
	return err
}
