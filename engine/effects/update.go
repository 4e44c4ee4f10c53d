package effects

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/engine/transition"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Update is a call that a workflow makes to another run. It is a step of two records: the first commits with the
// request, and the second has the answer.
type Update struct {
	Message
	// Timeout applies unless Forever is set.
	Timeout time.Duration
	Forever bool
}

// request is the digest of a call's first record. It outlasts a retry, which so knows what has been sent.
type request struct {
	store.Call
	Content string `json:"content"`
	// After is the Seq of the caller's last message before it began to wait. Earlier news of the called run's ending is stale.
	After int `json:"after,omitzero"`
}

func (r *request) digest() any { return string(store.PlainValue(r).Value) }

func requestOf(digest string) (r *request) {
	_ = payload.Unmarshal(digest, &r) // An operation that has sent nothing has none.
	return r
}

// answer returns what the run has been told of the request, or nil.
func (r *request) answer(b *exec.Branch) *journal.Entry {
	if told := b.Inbox().Next(r.Topic); told != nil && (told.Key == r.Topic || told.Seq > r.After) {
		return told
	}
	return nil
}

// refused stands beside a failure that is the other workflow's own.
const refused store.Payload = `"refused"`

// CallUpdate makes a call, waits for its answer, and decodes that into out.
func CallUpdate(b *exec.Branch, u *Update, out any) error {
	name, err := u.name("call", "on")
	if err == nil {
		err = b.Enter()
	}
	if err != nil {
		return err
	}
	defer b.End()
	advanced := false
	done, digest := b.Operate(&exec.Request{Kind: durabletype.KindStep, Name: name, Edit: u.Edit, GivesWay: !u.IgnoresCancel}, exec.Actions{
		Advance: func(op *journal.Operation) { advanced = true; u.advance(b, op, out) },
		Invent: func(op *journal.Operation) exec.Invention {
			if b.Cancel(u.IgnoresCancel) != nil {
				return b.InventCancel(op)
			}
			return exec.InventZero(out)
		},
	})
	if sent := requestOf(digest); sent != nil && !advanced && b.Journal().LastStanding != journal.Required {
		ops.CheckContent(b, done.Key, done.Seq, sent.Content, u.content())
	}
	if err = b.Open(done.Key, done.Outcome, out); err != nil && done.Value == refused {
		return messages.Refusal{Cause: err}
	}
	return err
}

func (u *Update) advance(b *exec.Branch, op *journal.Operation, out any) {
	sent, retried := requestOf(op.Digest), op.Since.IsZero()
	if sent != nil && retried && sent.answer(b) != nil && readAnswer(b, sent.answer(b)).Refusal != nil {
		sent = nil // Only a refusal shows that the request did nothing.
	}
	cancel := b.Cancel(u.IgnoresCancel)
	if sent != nil && cancel == nil && op.Standing != journal.Required {
		ops.CheckContent(b, op.Key, op.Seq, sent.Content, u.content())
	}
	switch {
	case cancel != nil:
		b.Fail(op.Key, cancel)
	case sent == nil && b.HeldBack():
		b.Await(op, u.IgnoresCancel, exec.Blocker{BeforeStep: true}, func() bool { return !b.HeldBack() })
	case sent == nil:
		u.send(b, op, out)
	case sent.Caller != b.RunID():
		b.Fail(op.Key, durabletype.ErrConflict.Withf("the run that this one was forked from made the call, and gets its answer; to call anew, fork from this step"))
	case retried:
		begin(b, op, func(h host.Host, record *store.Record) (bool, error) { return h.Apply(record, waitAgain(b, sent)) })
	default:
		u.await(b, op, sent)
	}
}

// begin commits a call's first record.
func begin(b *exec.Branch, op *journal.Operation, write func(host.Host, *store.Record) (bool, error)) {
	if err := b.RecordThrough(write, &store.Record{Key: op.Key, Phase: store.PhaseTimer}); err != nil {
		b.Fail(op.Key, failure.Of(err))
	}
}

func (u *Update) send(b *exec.Branch, op *journal.Operation, out any) {
	token := store.NewID()
	sent := request{Call: store.Call{Token: token, Caller: b.RunID(), Topic: store.AnswerTopic(token, names.Tidy(u.UID))}}
	u.Signal.From = &sent.Call
	deliver := u.deliver(func(hash string) any {
		sent.Content = hash
		return sent.digest()
	})
	begin(b, op, u.intercept(b, func(h host.Host, record *store.Record) (bool, error) {
		return h.Apply(record, unlessStubbed(deliver, u, out))
	}))
}

// waitAgain is the effect of a retry on a request that stands. It fails if no answer can come.
func waitAgain(b *exec.Branch, sent *request) Effect {
	return together(0, func(t *transition.Txn, own *transition.Run, outcome *store.Outcome) (transition.Stage, error) {
		return messages.UnlessAbandoned(t, &own.Row, sent.Call, func() (err error) {
			sent.After = own.Inbox
			outcome.Value, err = b.Coder().Encode(sent.digest())
			return err
		}), nil
	})
}

func (u *Update) await(b *exec.Branch, op *journal.Operation, sent *request) {
	var deadline time.Time
	if !u.Forever {
		deadline = op.Since.Add(u.Timeout)
	}
	switch answer := sent.answer(b); {
	case answer != nil:
		b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: outcomeOf(b, op.Key, readAnswer(b, answer)), Message: answer.Seq})
	case !deadline.IsZero() && !deadline.After(b.Clock()):
		b.Fail(op.Key, errNoAnswer(store.CalledUID(sent.Topic)))
	default:
		b.Await(op, u.IgnoresCancel, exec.Blocker{Topics: []string{sent.Topic}, Deadline: deadline}, func() bool { return sent.answer(b) != nil })
	}
}

func errNoAnswer(uid string) *durabletype.Error {
	return durabletype.ErrTimeout.Withf("%q did not answer in time, and may yet act on the request", uid)
}

func readAnswer(b *exec.Branch, answer *journal.Entry) (reply store.Reply) {
	b.Decode(answer.Value, &reply, durabletype.ErrBadValue, func() string { return "the answer of " + store.CalledUID(answer.Topic) })
	return reply
}

func outcomeOf(b *exec.Branch, key durabletype.Key, reply store.Reply) store.Outcome {
	switch {
	case reply.Refusal != nil:
		return store.Outcome{Value: refused, Failure: b.Failed(key, reply.Refusal).Failure}
	case reply.Failure != nil:
		return b.Failed(key, reply.Failure)
	}
	value, err := b.Coder().Seal(store.Payload(reply.Value))
	if err != nil {
		return b.Failed(key, failure.Of(err))
	}
	return store.Outcome{Value: value}
}
