package ops

import (
	"encoding/json"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// OnUpdate is met by the next update of a name, whose request is decoded into into. received is then told of its message.
func OnUpdate(name string, into any, received func(*store.Message)) Case {
	return Case{topic: store.UpdatePrefix + name, into: into, received: received, problem: durabletype.CheckName("the update's name", name)}
}

// Reply answers an update that the run has received, with a refusal if that is not nil, and else with a value.
// If the value can't be stored, both the caller and the workflow get that error.
func Reply(b *exec.Branch, update string, token store.ID, value any, refusal error) error {
	var reply store.Reply
	var unstorable error
	if refusal != nil {
		reply.Refusal = payload.Coder{}.Failure(payload.Coder{}.EncodeFailure(failure.Of(refusal)))
	} else {
		var text store.Payload
		text, unstorable = payload.Coder{}.Encode(value)
		reply.Value = json.RawMessage(text)
	}
	if err := b.Enter(); err != nil {
		return err
	}
	defer b.End()
	if update == "" {
		return durabletype.ErrMisuse.Withf("this call of an update did not come from a receive")
	}
	done, _ := b.Operate(&exec.Request{Kind: durabletype.KindMark, Name: journal.ReplyName(update, token)}, exec.Actions{
		Advance: func(op *journal.Operation) {
			// This too is recorded, since a replay may bring two branches here in the other order.
			open := b.Inbox().Unanswered[token]
			if open == nil || open.Answering {
				b.Fail(op.Key, durabletype.ErrMisuse.Withf("this call of the update %q has been answered, or did not come from a receive in this round of the run", update))
				return
			}
			open.Answering = true
			stored, err := b.Coder().EncodeReply(reply, unstorable)
			record := &store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: store.Outcome{Value: stored}}
			if err != nil {
				record.Failure = b.Failed(op.Key, failure.Of(err)).Failure
			}
			_ = b.RecordThrough(func(h host.Host, record *store.Record) (bool, error) { return h.Reply(record, open.Call) }, record)
		},
		Invent: func(*journal.Operation) exec.Invention { return exec.Invention{} },
	})
	if done.Value != "" || done.Failure == "" {
		delete(b.Inbox().Unanswered, token)
	}
	return b.Open(done.Key, done.Outcome, nil)
}
