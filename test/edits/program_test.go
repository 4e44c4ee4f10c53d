// Package edits checks, on random workflows, that no change to the code gives an operation another's record.
package edits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

type kind string

const (
	step     kind = "step"
	once     kind = "once"  // An at-most-once step.
	flaky    kind = "flaky" // A step that fails once, and is retried.
	turn     kind = "turn"  // A step of a loop, which has the loop's name.
	sleep    kind = "sleep"
	now      kind = "now"
	appendTo kind = "append"
	set      kind = "set"
	receive  kind = "receive"
	race     kind = "race"
	child    kind = "child"
	// parallel runs each of its bodies in a branch, and waits for all. background waits for none.
	parallel   kind = "parallel"
	background kind = "background"
	// steer is a step whose result decides that its body is run.
	steer kind = "steer"
	// patched has its body run if ctx.Patched says so, and removed is ctx.Removed.
	patched kind = "patched"
	removed kind = "removed"
)

// op is an operation of a workflow. The engine never sees its id.
type op struct {
	id     int
	kind   kind
	name   string
	value  int // A sleep's hours, what is published, or the id of what was removed.
	was    string
	bodies [][]*op
}

type program []*op

func (o *op) isUniqueStep() bool { return o.kind == step || o.kind == once || o.kind == flaky }

func (o *op) recordName() string { return cmp.Or(o.name, string(o.kind)) }

func (o *op) String() string {
	text := fmt.Sprintf("%d:%s(%s", o.id, o.kind, o.name)
	if o.value != 0 {
		text += fmt.Sprint(" ", o.value)
	}
	if o.was != "" {
		text += " was " + o.was
	}
	for _, body := range o.bodies {
		text += fmt.Sprint(body)
	}
	return text + ")"
}

func (p program) clone() program {
	copied := make(program, len(p))
	for i, o := range p {
		copied[i] = new(*o)
		copied[i].bodies = nil
		for _, body := range o.bodies {
			copied[i].bodies = append(copied[i].bodies, program(body).clone())
		}
	}
	return copied
}

// branchOf names the branch in which one of an operation's bodies runs.
func (o *op) branchOf(parent string, body int) string {
	if o.kind == steer || o.kind == patched {
		return parent
	}
	return fmt.Sprintf("%s/%s-%d", parent, o.name, body)
}

// walk visits each operation in order, with its branch. Those that need not happen are optional.
func (p program) walk(branch string, optional bool, visit func(o *op, branch string, optional bool)) {
	for _, o := range p {
		visit(o, branch, optional)
		for i, body := range o.bodies {
			program(body).walk(o.branchOf(branch, i), optional || o.kind == background || o.kind == patched, visit)
		}
	}
}

// author writes random programs, and edits them.
type author struct {
	*rand.Rand
	lastID int
}

func (a *author) op(k kind) *op {
	a.lastID++
	o := &op{id: a.lastID, kind: k, name: fmt.Sprint("n", a.lastID)}
	switch k {
	case sleep, appendTo, set:
		o.name, o.value = "", 1+a.IntN(4)
	case now, child:
		o.name = ""
	case receive:
		o.name = fmt.Sprint("signal", a.IntN(3))
	}
	return o
}

func (a *author) program(depth int) (p program) {
	kinds := []kind{step, step, step, step, once, flaky, turn, sleep, sleep, now, appendTo, set, receive, race, child, parallel, background}
	for range 2 + a.IntN(7-3*depth) {
		switch o := a.op(kinds[a.IntN(len(kinds))]); o.kind {
		case turn:
			for range 2 + a.IntN(3) {
				next := a.op(turn)
				next.name, p = o.name, append(p, next)
			}
		case parallel, background:
			for range 1 + a.IntN(2) {
				if depth < 2 {
					o.bodies = append(o.bodies, a.program(depth+1))
				}
			}
			p = append(p, o)
		default:
			p = append(p, o)
		}
	}
	return p
}

var (
	flow   = durable.Workflow[int, int]{Name: "Flow"}
	worker = durable.Workflow[int, int]{Name: "Child"}
	items  = durable.Stream[int]{Name: "items"}
	state  = durable.State[int]{Name: "state"}
)

// handlers is the code of a build. A run's result counts the wrong answers that it was given.
func (p program) handlers(w *witness) []durable.Handler {
	return []durable.Handler{
		flow.Handle(func(ctx durable.Context, _ int) (int, error) { return p.run(ctx, "", w) }),
		worker.Handle(func(ctx durable.Context, id int) (int, error) { return id, durable.Sleep(ctx, time.Hour) }),
	}
}

func (p program) run(ctx durable.Context, branch string, w *witness) (wrong int, err error) {
	for _, o := range p {
		w.enter(branch, o)
		n, err := o.run(ctx, branch, w)
		if w.enter(branch, nil); err != nil {
			return wrong, err
		}
		wrong += n
	}
	return wrong, nil
}

func (o *op) run(ctx durable.Context, branch string, w *witness) (wrong int, err error) {
	answer := o.id
	switch o.kind {
	case step, once, flaky, turn:
		answer, err = o.runStep(ctx, w)
	case steer:
		if answer, err = o.runStep(ctx, w); answer != 0 && err == nil {
			return program(o.bodies[0]).run(ctx, branch, w)
		}
	case sleep:
		err = durable.Sleep(ctx, time.Duration(o.value)*time.Hour)
	case now:
		ctx.Now()
	case appendTo:
		err = items.Append(ctx, o.value)
	case set:
		err = state.Set(ctx, o.value)
	case receive:
		_, err = durable.Signal[int]{Name: o.name}.Receive(ctx, durable.Forever)
	case race:
		_, err = durable.Race(ctx, o.name, durable.Signal[int]{Name: o.name}.Into(nil), durable.After(time.Hour))
	case child:
		answer, err = worker.Call(ctx, "", o.id)
	case patched:
		if ctx.Patched(o.name) {
			return program(o.bodies[0]).run(ctx, branch, w)
		}
	case removed:
		markRemoved(ctx, o.name)
	case parallel, background:
		var futures []*durable.Future[int]
		for i, body := range o.bodies {
			futures = append(futures, durable.Go(ctx, fmt.Sprint(o.name, "-", i), func(ctx durable.Context) (int, error) {
				return program(body).run(ctx, o.branchOf(branch, i), w)
			}))
		}
		if o.kind == parallel {
			counts, err := durable.All(ctx, futures...)
			for _, n := range counts {
				wrong += n
			}
			return wrong, err
		}
	}
	if answer != o.id && err == nil {
		wrong++
	}
	return wrong, err
}

func (o *op) runStep(ctx durable.Context, w *witness) (int, error) {
	options := wasOption(o.was)
	switch o.kind {
	case once:
		options = append(options, durable.AtMostOnce())
	case flaky:
		options = append(options, durable.Retry(durable.RetryPolicy{Delay: time.Minute}))
	}
	id, err := durable.Step(ctx, o.name, func(ctx context.Context) (int, error) {
		w.call(o)
		if time.Sleep(time.Millisecond); o.kind == flaky && durable.StepAttempt(ctx) == 1 {
			return 0, errors.New("try again")
		}
		return o.id, nil
	}, options...)
	if errors.Is(err, durable.ErrMayHaveRun) {
		return o.id, nil
	}
	return id, err
}
