package effects

import (
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/exec/host"
	"github.com/datalayer/datalayer-durable/engine/exec/ops"
	"github.com/datalayer/datalayer-durable/engine/internal/failure"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/messages"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/names"
)

// Update is a call that a workflow makes to another run. It is a step of two records: the first commits with the
// request, and has the call's token and a hash of its value as its digest. The second has the answer.
type Update struct {
	Message
	// Timeout applies unless Forever is set.
	Timeout time.Duration
	Forever bool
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
	content, waited := u.content(b), false
	done, digest := b.Operate(&exec.Request{Kind: durabletype.KindStep, Name: name, Edit: u.Edit, GivesWay: !u.IgnoresCancel}, exec.Actions{
		Advance: func(op *journal.Operation) {
			switch cancel := b.Cancel(u.IgnoresCancel); {
			case cancel != nil:
				b.Fail(op.Key, cancel)
			case !op.Since.IsZero():
				waited = true
				u.await(b, op)
			case b.HeldBack():
				b.Await(op, u.IgnoresCancel, exec.Blocker{BeforeStep: true}, func() bool { return !b.HeldBack() })
			default:
				u.send(b, op, content)
			}
		},
		Invent: func(op *journal.Operation) exec.Invention {
			if b.Cancel(u.IgnoresCancel) != nil {
				return b.InventCancel(op)
			}
			return exec.InventZero(out)
		},
	})
	if _, recorded, found := strings.Cut(digest, " "); found && (waited || b.Journal().LastStanding != journal.Required) {
		ops.CheckContent(b, done, recorded, content)
	}
	if err = b.Open(done.Key, done.Outcome, out); err != nil && done.Value == refused {
		return messages.Refusal{Cause: err}
	}
	return err
}

func (u *Update) topic(token store.ID) string { return store.AnswerTopic(token, names.Tidy(u.UID)) }

// send stores the request. After a retry it is the same call as before, unless that was refused.
func (u *Update) send(b *exec.Branch, op *journal.Operation, content string) {
	token := store.DerivedID(b.OperationID(op.Key), content)
	answer := b.Inbox().Next(u.topic(token))
	for ; answer != nil && readAnswer(b, answer).Refusal != nil; answer = b.Inbox().Next(u.topic(token)) {
		token = store.DerivedID(token)
	}
	u.Signal.From = &store.Call{Token: token, Caller: b.RunID(), Topic: u.topic(token)}
	deliver := u.deliver(func() string { return token.String() + " " + content })
	write := u.intercept(b, func(h host.Host, record *store.Record) (bool, error) { return h.Apply(record, deliver) })
	if err := b.RecordThrough(write, &store.Record{Key: op.Key, Phase: store.PhaseTimer}); err != nil {
		b.Fail(op.Key, failure.Of(err))
	}
}

func (u *Update) await(b *exec.Branch, op *journal.Operation) {
	token, _, _ := strings.Cut(op.Digest, " ")
	topic := u.topic(uuid.MustParse(token))
	var deadline time.Time
	if !u.Forever {
		deadline = op.Since.Add(u.Timeout)
	}
	switch answer := b.Inbox().Next(topic); {
	case answer != nil:
		b.Record(&store.Record{Key: op.Key, Phase: store.PhaseDone, Outcome: outcomeOf(b, op.Key, readAnswer(b, answer))})
	case !deadline.IsZero() && !deadline.After(b.Clock()):
		b.Fail(op.Key, durabletype.ErrTimeout.Withf("%q did not answer in time, and may yet act on the request", names.Tidy(u.UID)))
	default:
		b.Await(op, u.IgnoresCancel, exec.Blocker{Topics: []string{topic}, Deadline: deadline}, func() bool { return b.Inbox().Next(topic) != nil })
	}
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
