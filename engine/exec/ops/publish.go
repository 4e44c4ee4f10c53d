package ops

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Publish sets a run's state or adds to its stream. A replay doesn't do it again.
func Publish(b *exec.Branch, kind store.PublicationKind, name string, values ...any) error {
	if err := b.Begin("the name", name, nil); err != nil {
		return err
	}
	defer b.End()
	var stored []store.Payload
	var digest string
	var refusal error
	b.Unlocked(func() { stored, digest, refusal = b.Coder().EncodeAll(values) })
	items := store.Publications(b.RunID(), kind, name, stored)
	done, _ := b.Operate(&exec.Request{Kind: durabletype.KindMark, Name: string(kind) + ":" + name, Digest: digest, Anonymous: true}, exec.Actions{
		Advance: func(op *journal.Operation) {
			if b.IsAhead(b.Journal().LaterSet(op)) {
				items = nil // It was added ahead of one that has been done, whose value stands.
			}
			// A hash gives away a value that is easy to guess, so it too goes through the codec.
			stored, err := b.Coder().Encode(digest)
			if err = cmp.Or(refusal, err); err == nil {
				err = b.RecordThrough(func(h host.Host, record *store.Record) (bool, error) { return h.Publish(record, items) },
					&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: store.Outcome{Value: stored}})
			}
			if err != nil {
				b.Fail(op.Key, failure.Of(err))
			}
		},
		Invent: func(*journal.Operation) exec.Invention { return exec.Invention{} },
	})
	return b.Open(done.Key, done.Outcome, nil)
}
