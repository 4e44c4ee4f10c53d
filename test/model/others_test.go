package model

import (
	"fmt"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// otherRun signals a run, or cancels it.
type otherRun struct {
	plain
	uid     string
	cancels bool
}

func (s otherRun) run(f frame) error {
	if s.cancels {
		return f.note("cancelled", f.CancelRun(s.uid))
	}
	return f.note("sent", f.SendFrom(s.uid, "ping", f.place("from-"+f.alias)))
}

func (s otherRun) String() string {
	return when(s.cancels, "cancel ") + when(!s.cancels, "send ping to ") + s.uid
}

// setLabel sets or removes the one label that scripts use, having noted what the branch saw of it.
type setLabel struct {
	plain
	value string
}

const labelName = "tag"

func (s setLabel) run(f frame) error { return f.note("label:"+f.Label(), f.SetLabel(s.value)) }
func (s setLabel) String() string    { return fmt.Sprintf("set the label to %q", s.value) }

func otherRunStatements(a *author, in scope) []choice[statement] {
	return []choice[statement]{
		{weightIf(!in.inBranch, 12), func() statement {
			return try{block{otherRun{uid: a.freshUID(), cancels: a.oneIn(3)}}, nil, false, pick(a, carryOn, carryOn, returnIt)}
		}},
		{weightIf(!in.inBranch, 8), func() statement { return setLabel{value: when(!a.oneIn(4), a.name("l"))} }},
	}
}

// actsOnAnother reports whether a step is a send, a call or a cancel, whose name a program may well have twice.
func (rec *record) actsOnAnother() bool {
	return strings.HasPrefix(rec.name, "send ") || strings.HasPrefix(rec.name, "call ") || strings.HasPrefix(rec.name, "cancel ")
}

// disturb is called before one run acts on another. That has a single outcome only if the other, and all below it, were at rest.
func (m *model) disturb(r, by *run) {
	if r.open() && !r.paused && !r.executing && m.working && m.admit(r) {
		m.execute(r)
	}
	rival := r.disturbedAt == m.now && r.disturbedBy != by
	mayBeWoken := r.open() && (!r.admitted || len(m.claimsOf(r)) > 0)
	if r.executing || r.movedAt == m.now || rival || mayBeWoken {
		m.unspecified = "a run that can go on races with what another does to it"
	}
	r.disturbedAt, r.disturbedBy = m.now, by
	for _, child := range filter(m.all(), func(child *run) bool { return child.parent == r }) {
		m.disturb(child, by)
	}
}

// actOn records a step that does something to a run.
func (b branch) actOn(uid, name string, act func() error) error {
	_, err := b.operate(kindStep, name, func(rec *record) {
		if other := b.model.runs[uid]; other != nil && other != b.run {
			b.model.disturb(other, b.run)
		}
		if err := act(); err != nil {
			rec.code = codeOf(err)
		}
		b.model.changed = true
	})
	return err
}

func (b branch) SendFrom(uid, name, value string) error {
	return b.actOn(uid, "send "+name+" to "+uid, func() error {
		if uid == b.run.uid {
			return durable.ErrInvalid
		}
		_, err := b.model.deliver(uid, b.run.tenant, signal{name: name, value: value})
		return err
	})
}

func (b branch) CancelRun(uid string) error {
	return b.actOn(uid, "cancel "+uid, func() error {
		if uid == b.run.uid {
			return durable.ErrInvalid
		}
		return b.model.cancelFor(uid, "cancel by callerInside because asked")
	})
}

func (b branch) Label() string { return *b.label }

func (b branch) SetLabel(value string) error {
	rec, err := b.operate(kindMark, labelName, func(rec *record) { rec.value, b.run.label = value, value })
	*b.label = rec.value
	return err
}

// relabel takes back the labels that a retry has undone.
func (r *run) relabel() {
	r.label = r.firstLabel
	for _, rec := range r.records {
		if rec.kind == kindMark && rec.name == labelName && !rec.undone {
			r.label = rec.value
		}
	}
}

// keepLabel gives a fork the label that its source had at its step.
func (fork *run) keepLabel() {
	fork.firstLabel, fork.label = fork.source.firstLabel, fork.source.firstLabel
	for _, rec := range fork.source.way {
		if rec.kind == kindMark && rec.name == labelName && fork.find(rec.key) != nil {
			fork.label = rec.value
		}
	}
}

func (l library) SendFrom(uid, name, value string) error {
	return signalNamed(name).SendFrom(l.ctx, uid, value)
}

func (l library) CancelRun(uid string) error {
	return l.ctx.CancelRun(uid, "asked", durable.By("callerInside"))
}

func (l library) Label() string { return l.ctx.Labels()[labelName] }

func (l library) SetLabel(value string) error {
	return l.ctx.SetLabels(map[string]string{labelName: value})
}
