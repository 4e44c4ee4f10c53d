package model

import (
	"context"
	"fmt"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// tenant is carried by every start and message of a script, and is its text or value.
var tenant = durable.Carried[string]{Name: "tenant"}

// banned begins what the interceptor refuses: an input, a signal's value, or in the first version a step's name.
const banned = "banned"

var errBanned = &durable.Error{Code: "BANNED"}

func isBanned(text string) bool { return strings.HasPrefix(text, banned) }

func interceptors(version int) []durable.Interceptor {
	unless := func(ctx context.Context, refused bool, next func(context.Context) error) error {
		if refused {
			return errBanned
		}
		return next(ctx)
	}
	return []durable.Interceptor{{
		Start: func(ctx context.Context, call durable.StartCall, next func(context.Context) error) error {
			in, _ := call.Input.(input)
			return unless(ctx, isBanned(in.Text), next)
		},
		Send: func(ctx context.Context, call durable.SendCall, next func(context.Context) error) error {
			return unless(ctx, isBanned(fmt.Sprint(call.Value)), next)
		},
		Step: func(ctx context.Context, call durable.StepCall, next func(context.Context) error) error {
			return unless(ctx, version == 1 && isBanned(call.Name), next)
		},
	}}
}

// noteTenants notes the run's tenant and the last sender's, as the workflow sees them and as a step does.
type noteTenants struct {
	plain
	name string
}

func (s noteTenants) run(f frame) error { return f.note(f.Tenants(s.name)) }
func (s noteTenants) String() string    { return "note the tenants in step " + s.name }

func carriedStatements(a *author, in scope) []choice[statement] {
	prefix := when(in.inLoop, repeated+"-")
	return []choice[statement]{
		{16, func() statement { return noteTenants{name: a.name(prefix + "t")} }},
		{3, func() statement { return step{name: a.name(banned + prefix), attempts: 1 + a.IntN(2)} }},
		{weightIf(in.workflow < workflows-1, 2), func() statement {
			return child{name: a.name(banned + prefix), workflow: in.workflow + 1, hasUID: true}
		}},
	}
}

func refusedCalls(a *author, m *model, target picker) []choice[call] {
	return []choice[call]{
		{weightIf(m.working, 1), func() call { return startCall(0, a.freshUID(), a.name(banned)) }},
		{weightIf(m.working, 2), func() call { return sendCall(target((*run).open).uid, "ping", a.name(banned), "") }},
	}
}

// clientFor returns a client with the interceptor, if that is to refuse some text.
func (d *deployment) clientFor(text string) *durable.Client {
	if isBanned(text) {
		return d.Node(durable.Config{Interceptors: interceptors(d.version)}).Client
	}
	return d.client()
}

func tenantsText(own, sender string) string { return "for:" + own + ",from:" + sender }

func (b branch) noteSender(receive *record) {
	if *b.sender = ""; receive.signal != nil {
		*b.sender = receive.signal.tenant
	}
}

func (b branch) Tenants(step string) (string, error) {
	text := tenantsText(b.run.tenant, *b.sender)
	inStep, err := b.Step(step, false, 1, func(string) (string, error) { return text, nil })
	return text + "/" + inStep, err
}

func (l library) Tenants(step string) (string, error) {
	own, _ := tenant.Of(l.ctx)
	sender, _ := tenant.OfSender(l.ctx)
	inStep, err := durable.Step(l.ctx, step, func(ctx context.Context) (string, error) {
		own, _ := tenant.From(ctx)
		sender, _ := tenant.FromSender(ctx)
		return tenantsText(own, sender), nil
	})
	return tenantsText(own, sender) + "/" + inStep, err
}
