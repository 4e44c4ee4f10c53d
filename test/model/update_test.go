package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// updateName begins the name of each update.
const updateName = "ask"

func updateNamed(name string) durable.Update[string, string] {
	return durable.Update[string, string]{Name: name}
}

func isUpdate(name string) bool { return strings.HasPrefix(name, updateName) }

// request is an update that a workflow has received.
type request struct {
	value  string
	reply  func(string) error
	refuse func(error) error
}

// serve receives an update, and answers it unless what it does meanwhile fails.
type serve struct {
	timeout   time.Duration
	meanwhile block
	answer    string
}

func (s serve) run(f frame) error {
	request, err := f.ReceiveUpdate(updateName+f.branch, s.timeout)
	if f.note(request.value, err) != nil {
		return err
	}
	switch err := s.meanwhile.run(f); {
	case s.answer == "refuse", s.answer == "refuse on error" && err != nil:
		return errors.Join(err, request.refuse(errDeclined))
	case err != nil, s.answer == "forget":
		return err
	}
	return request.reply(f.story())
}

func (s serve) String() string {
	return fmt.Sprintf("receive an update%s, do %v and %s", when(s.timeout != durable.Forever, " within "+s.timeout.String()), s.meanwhile, s.answer)
}

func (s serve) simpler() []block {
	return vary(s.meanwhile, func(b block) statement { return serve{s.timeout, b, s.answer} })
}

func updateStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{{weightIf(in.nests(), 16), func() statement {
		return serve{pick(a, 0, long, durable.Forever, durable.Forever), a.block(in.inner(), 0, 2), pick(a, "reply", "reply", "refuse", "refuse on error", "forget")}
	}}}
}

func updateCalls(a *author, m *model, target picker) []choice[call] {
	serves := func(r *run) bool { return r.open() && slices.ContainsFunc(r.awaits, isUpdate) }
	wasAsked := func(r *run) bool { return first(r.inbox, func(s *signal) bool { return isUpdate(s.name) }) != nil }
	to := func(r *run) call {
		name := pick(a, append(filter(r.awaits, isUpdate), updateName)...)
		return updateCall(r.uid, signal{name: name, value: a.name("q"), key: pick(a, "", "u1", "u1", "u2"), starts: a.maybeOrStart(m, r)})
	}
	return []choice[call]{
		{2 + m.ifAny(serves, 20), func() call { return to(target(serves)) }},
		{m.ifAny(wasAsked, 6), func() call { return to(target(wasAsked)) }},
	}
}

func updateCall(uid string, request signal) call {
	return fleetCall(fmt.Sprint("update ", uid, " ", request), func(s system) { s.Update(uid, request) })
}

// answerFact says what the caller of an update got.
func answerFact(value, answer string) string { return "the caller of " + value + " got " + answer }

func answerOf(reply string, err error) string {
	if err != nil {
		return "!" + when(errors.Is(err, durable.ErrRefused), refusal+" with ") + codeOf(err)
	}
	return reply
}

func (m *model) Update(uid string, request signal) {
	stored, err := m.deliver(uid, request.value, request)
	switch {
	case err != nil:
		m.world.witness(answerFact(request.value, answerOf("", err)))
	case stored.copied:
		m.unspecified = "what a fork answers to a repeat of its source's update"
	default:
		stored.callers = append(stored.callers, request.value)
		stored.tell(m, stored.answer)
		for _, r := range m.all() {
			if !r.open() && slices.Contains(r.inbox, stored) {
				m.abandonUpdates(r)
			}
		}
	}
}

// tell gives an answer, if there is one, to the callers that wait for an update's.
func (s *signal) tell(m *model, answer string) {
	if s.from != nil && answer != "" {
		s.from.hear(m, answer)
	}
	for ; answer != "" && len(s.callers) > 0; s.callers = s.callers[1:] {
		m.world.witness(answerFact(s.callers[0], answer))
	}
}

// answer keeps the first answer to an update.
func (m *model) answer(request *signal, answer string) {
	request.answer = cmp.Or(request.answer, answer)
	request.tell(m, request.answer)
}

// abandonUpdates ends the wait for those that a round has received and not answered, or for all if the run has ended.
func (m *model) abandonUpdates(r *run) {
	ended := answerOf("", durable.ErrEnded)
	for _, s := range r.inbox {
		if !r.open() {
			s.tell(m, ended) // It isn't kept, since a retry may yet answer.
		} else if s.received {
			m.answer(s, ended)
		}
	}
}

func (b branch) ReceiveUpdate(name string, timeout time.Duration) (request, error) {
	rec, err := b.receive(name, timeout)
	answer := func(answer string) error {
		_, err := b.operate(kindMark, "answer", func(*record) { b.model.answer(rec.signal, answer) })
		return err
	}
	refuse := func(reason error) error { return answer(answerOf("", errors.Join(reason, durable.ErrRefused))) }
	return request{rec.value, answer, refuse}, err
}

func (l library) ReceiveUpdate(name string, timeout time.Duration) (request, error) {
	call, err := updateNamed(name).Receive(l.ctx, timeout)
	return request{
		value:  call.Request,
		reply:  func(reply string) error { return call.Reply(l.ctx, reply) },
		refuse: func(reason error) error { return call.Refuse(l.ctx, reason) },
	}, err
}

// Update returns once the request is stored or refused, and leaves its caller waiting for the answer.
func (d *deployment) Update(uid string, request signal) {
	ctx, cancel := context.WithCancel(onBehalfOf(d.Ctx, request.value))
	client, uid, stored, done := d.caller, d.uid(uid), make(chan struct{}), make(chan struct{})
	options := append(request.options(), durable.WhenStored(func() { close(stored) }))
	d.T.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		d.world.witness(answerFact(request.value, answerOf(updateNamed(request.name).Call(ctx, client, uid, request.value, options...))))
	}()
	select {
	case <-stored:
	case <-done:
	}
}
