package ops

import (
	"slices"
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
	// Content returns what it sends, if its name doesn't say. Its record must then hold the [HashContent] of that.
	Content func() string
	// Kind is a mark's if a retry may do it again whenever it followed the failure, and a step's if its record is then to answer.
	Kind          durabletype.Kind
	IgnoresCancel bool
	steps.Edit
	Change host.Effect
	// Intercept, if set, wraps the write. It is called inside the operation.
	Intercept func(*exec.Branch, intercepted.Write) intercepted.Write
	// HasValue is set once it is done, if its outcome has one.
	HasValue bool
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
				write = e.Intercept(b, write)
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
	if e.HasValue = done.Value != ""; e.Content != nil && e.HasValue && b.Journal().LastStanding != journal.Required {
		var recorded string
		_ = b.Open(done.Key, done.Outcome, &recorded)
		CheckContent(b, done.Key, done.Seq, recorded, e.Content())
	}
	return b.Open(done.Key, done.Outcome, out)
}

// HashContent is what a record keeps of the value that was sent.
func HashContent(content string) string { return store.DerivedID(store.ID{}, content).String() }

// CheckContent stalls the run at a record that a retry or a change has left behind, if it is of other content. It may be another effect's.
// A fork has its source's records under another uid, which the content may hold.
func CheckContent(b *exec.Branch, key durabletype.Key, seq int, recorded, content string) {
	if !slices.ContainsFunc(append(b.Journal().UnderFormerUIDs(content), content), func(c string) bool { return HashContent(c) == recorded }) {
		b.StallUnlessAccepted("content:"+strconv.Itoa(seq), func() *durabletype.Error {
			return durabletype.ErrMismatch.Withf("the recorded %s had another value than the one at %s, so it may be another\n"+
				"  to settle:   if this one is to be sent too, send it yourself, and accept\n"+
				"  if accepted: the record answers, and nothing is sent", verdict.Describe(key, ""), b.Site()())
		})
	}
}
