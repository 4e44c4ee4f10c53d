package model

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// callOther calls an update of another run, and waits for the answer.
type callOther struct {
	plain
	uid     string
	timeout time.Duration
}

func (s callOther) run(f frame) error {
	return f.note(f.CallFrom(s.uid, f.place("from-"+f.alias), s.timeout))
}

func (s callOther) String() string {
	return "call " + s.uid + when(s.timeout != durable.Forever, " within "+s.timeout.String())
}

// calledUID is one of few, so that most calls find a run.
func (a *author) calledUID() string { return pick(a, "run1", "run1", "run2") }

// callStatements has the first workflow mostly call, and the second mostly answer.
func callStatements(a *author, in scope) []choice[statement] {
	calls := choice[statement]{weightIf(!in.inBranch, 4+weightIf(in.workflow == 0, 24)), func() statement {
		call := callOther{uid: a.calledUID(), timeout: pick(a, brief, long, durable.Forever)}
		return try{block{call}, nil, false, pick(a, carryOn, returnIt)}
	}}
	return append(slices.Repeat(updateStatements(a, in), weightIf(in.workflow == 1, 4)), calls)
}

func calledRunCalls(a *author, m *model, _ picker) []choice[call] {
	return []choice[call]{
		{m.ifRoom(2 + weightIf(len(m.runs) == 0, 400)), func() call { return startCall(1, a.calledUID(), a.name("in")) }},
		{m.ifRoom(6), func() call { return startCall(0, a.freshUID(), a.name("in")) }},
	}
}

// outgoing is the request that a run's call has sent.
type outgoing struct {
	request *signal
	sentAt  int
	// told is the first news of it since the run began to wait. over is set once the wait has ended, and timedOutAt says when, if by a timeout.
	told       string
	over       bool
	timedOutAt int
}

const refusal = "refused"

func (c *outgoing) hear(m *model, answer string) {
	if c.timedOutAt == m.now {
		m.unspecified = "an answer races with its call's timeout"
	}
	c.told, m.changed = cmp.Or(c.told, answer), true
}

func (b branch) CallFrom(uid, value string, timeout time.Duration) (string, error) {
	m := b.model
	rec, err := b.operate(kindStep, "call "+updateName+" on "+uid, func(rec *record) {
		c, err := b.request(rec.key, uid, value)
		if err != nil {
			rec.code = codeOf(err)
			return
		}
		failure, failed := strings.CutPrefix(c.told, "!")
		switch {
		case failed:
			code, refused := strings.CutPrefix(failure, refusal+" with ")
			rec.value, rec.code = when(refused, refusal), code
		case c.told != "":
			rec.value = c.told
		case timeout <= brief:
			rec.code, c.timedOutAt = durable.ErrTimeout.Code, m.now
		default:
			panic(blocked{})
		}
		rec.placed, c.over = c.sentAt, true
	})
	return rec.value, err
}

// request returns the request whose answer a call waits for. A retry sends another only if the first was refused.
func (b branch) request(k key, uid, value string) (*outgoing, error) {
	m, r, c := b.model, b.run, b.run.calls[k]
	switch {
	case c == nil && r.source != nil && r.find(k) != nil:
		m.unspecified = "the model doesn't follow a fork's retry of its source's call"
	case c == nil, c.over && strings.HasPrefix(c.request.answer, "!"+refusal):
	case !c.over:
		return c, nil
	default:
		return c, m.waitAgain(c)
	}
	if uid == r.uid {
		return nil, durable.ErrInvalid
	}
	if other := m.runs[uid]; other != nil {
		m.disturb(other, r)
	}
	delete(r.calls, k)
	c = &outgoing{sentAt: m.now}
	var err error
	if c.request, err = m.deliver(uid, r.tenant, signal{name: updateName, value: value, from: c}); err == nil {
		r.calls[k], r.movedAt, m.changed = c, m.now, true
	}
	return c, err
}

func (m *model) waitAgain(c *outgoing) error {
	switch holder := first(m.all(), func(r *run) bool { return slices.Contains(r.inbox, c.request) }); {
	case c.request.answer != "":
	case holder == nil:
		return durable.ErrNotFound
	case !holder.open():
		return durable.ErrEnded
	}
	c.told, c.over = c.request.answer, false
	return nil
}

// awaitsAnswer reports whether the run has sent a request, and has no record of how that came out.
func (r *run) awaitsAnswer() bool {
	for k, c := range r.calls {
		if rec := r.find(k); !c.over && (rec == nil || rec.undone) {
			return true
		}
	}
	return false
}

func (l library) CallFrom(uid, value string, timeout time.Duration) (string, error) {
	reply, err := updateNamed(updateName).CallFrom(l.ctx, uid, value, timeout)
	return reply + when(errors.Is(err, durable.ErrRefused), refusal), err
}
