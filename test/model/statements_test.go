package model

import (
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// A receive's timeout has passed when the system is next at rest, or else never does.
const (
	brief = time.Millisecond
	long  = time.Hour
)

var errOwn = &durable.Error{Code: "OWN"}

// plain is embedded in statements that have no simpler form.
type plain struct{}

func (plain) simpler() []block { return nil }

type step struct {
	name string
	// fails lists the calls that fail, counted from 1 for each uid and branch.
	fails      []int
	atMostOnce bool
	attempts   int
}

func (s step) run(f frame) error {
	return f.note(f.Step(s.name, s.atMostOnce, s.attempts, f.effect(s.name, s.fails)))
}

func (s step) String() string {
	return "step " + s.name + when(s.atMostOnce, " at most once") + when(s.attempts > 1, fmt.Sprint(" with ", s.attempts, " attempts")) +
		when(len(s.fails) > 0, fmt.Sprint(" failing on calls ", s.fails))
}

func (s step) simpler() (all []block) {
	for _, fails := range withoutOne(s.fails) {
		all = append(all, block{step{s.name, fails, s.atMostOnce, s.attempts}})
	}
	if s.atMostOnce || s.attempts > 1 {
		all = append(all, block{step{s.name, s.fails, false, 1}})
	}
	return all
}

type receive struct {
	plain
	signal  string
	timeout time.Duration
}

func (s receive) run(f frame) error { return f.note(f.Receive(s.signal+f.branch, s.timeout)) }

func (s receive) String() string {
	return "receive " + s.signal + when(s.timeout != durable.Forever, " within "+s.timeout.String())
}

// drain receives until no signal is left.
type drain struct {
	plain
	signal string
}

func (s drain) run(f frame) (err error) {
	for err == nil {
		err = receive{signal: s.signal}.run(f)
	}
	if errors.Is(err, durable.ErrTimeout) {
		return nil
	}
	return err
}

func (s drain) String() string { return "drain " + s.signal }

// drainTooSoon has a signal arrive just after a drain, which no call made at rest can.
type drainTooSoon struct{ plain }

func (drainTooSoon) run(f frame) error {
	if err := (drain{signal: "late"}).run(f); err != nil {
		return err
	}
	return f.send("late", "arrived", "however often it replays")
}

func (drainTooSoon) String() string { return "drain late, just before one is sent" }

type set struct {
	plain
	value string
}

func (s set) run(f frame) error { return f.Set(f.place(s.value)) }
func (s set) String() string    { return "set " + s.value }

type appendItem struct {
	plain
	value string
}

func (s appendItem) run(f frame) error { return f.Append(f.branch + ":" + f.place(s.value)) }
func (s appendItem) String() string    { return "append " + s.value }

type settle struct{ plain }

func (settle) run(f frame) error { return f.Settle() }
func (settle) String() string    { return "settle" }

// bug fails the run with no operation to blame, until a deploy mends it.
type bug struct{ plain }

func (bug) run(f frame) error {
	if f.version == 1 {
		return errOwn
	}
	return nil
}

func (bug) String() string { return "fail in version 1" }

// continueOnce continues as new in the first round, and does nothing in the second.
type continueOnce struct{ plain }

func (continueOnce) run(f frame) error {
	if f.round > 0 {
		return nil
	}
	return f.ContinueAsNew(input{Alias: f.alias, Round: 1, Text: f.story(), FirstUID: f.uid})
}

func (continueOnce) String() string { return "continue as new once" }

type loop struct {
	turns int
	body  block
}

func (s loop) run(f frame) (err error) {
	for i := 0; i < s.turns && err == nil; i++ {
		err = s.body.run(f.inTurn(i))
	}
	return err
}

func (s loop) String() string { return fmt.Sprint("loop ", s.turns, " ", s.body) }

func (s loop) simpler() []block {
	return vary(s.body, func(b block) statement { return loop{s.turns, b} })
}

// both runs its second block even if the first fails.
type both struct{ first, second block }

func (s both) run(f frame) error { return errors.Join(s.first.run(f), s.second.run(f)) }
func (s both) String() string    { return fmt.Sprintf("join the errors of %v and %v", s.first, s.second) }

func (s both) simpler() []block {
	return varyEither(s.first, s.second, func(first, second block) statement { return both{first, second} })
}

// reaction is what a try returns for an error, once its handler has run.
type reaction string

const (
	carryOn      reaction = "carry on"
	carryOnFirst reaction = "carry on in turn 0, else return it"
	returnIt     reaction = "return it"
	wrapIt       reaction = "wrap it"
	joinBoth     reaction = "join both errors"
	flattenIt    reaction = "flatten it"
	replaceIt    reaction = "return an error of its own"
)

type try struct {
	body, handler block
	withoutCancel bool
	then          reaction
}

func (s try) run(f frame) error {
	err := s.body.run(f)
	if err == nil {
		return nil
	}
	if s.withoutCancel {
		f.operations = f.WithoutCancel()
	}
	switch second := s.handler.run(f); {
	case s.then == joinBoth:
		return errors.Join(err, second)
	case second != nil:
		return second
	case s.then == carryOn, s.then == carryOnFirst && (len(f.turns) == 0 || f.turns[len(f.turns)-1] == 0):
		return nil
	case s.then == wrapIt:
		return fmt.Errorf("wrapped: %w", err)
	case s.then == flattenIt:
		return fmt.Errorf("flattened: %v", err)
	case s.then == replaceIt:
		return errOwn
	}
	return err
}

func (s try) String() string {
	return fmt.Sprintf("try %v on error %s%v and %s", s.body, when(s.withoutCancel, "without cancel "), s.handler, s.then)
}

func (s try) simpler() []block {
	all := varyEither(s.body, s.handler, func(body, handler block) statement { return try{body, handler, s.withoutCancel, s.then} })
	if s.withoutCancel {
		all = append(all, block{try{s.body, s.handler, false, s.then}})
	}
	return all
}

type mapItems struct {
	name         string
	items, limit int
	body         block
}

func (s mapItems) run(f frame) error {
	results, err := f.Map(s.name, s.items, s.limit, func(ops operations, i int) (string, error) {
		return f.inTurn(i).runBranch(ops, fmt.Sprint(s.name, ".", i), s.body)
	})
	return f.note(fmt.Sprint(results), err)
}

func (s mapItems) String() string {
	return fmt.Sprintf("map %s over %d, %d at a time %v", s.name, s.items, s.limit, s.body)
}

func (s mapItems) simpler() []block {
	all := vary(s.body, func(b block) statement { return mapItems{s.name, s.items, s.limit, b} })
	if s.items > 1 {
		all = append(all, block{mapItems{s.name, s.items - 1, s.limit, s.body}})
	}
	return all
}

// alongside runs a branch, and always waits for it: how far an abandoned one gets is a race.
type alongside struct {
	name              string
	branch, meanwhile block
}

func (s alongside) run(f frame) error {
	side := f.Go(s.name, func(ops operations) (string, error) { return f.runBranch(ops, s.name, s.branch) })
	err := s.meanwhile.run(f)
	return errors.Join(err, f.note(side.wait()))
}

func (s alongside) String() string {
	return fmt.Sprintf("go %s %v meanwhile %v", s.name, s.branch, s.meanwhile)
}

func (s alongside) simpler() []block {
	return varyEither(s.branch, s.meanwhile, func(branch, meanwhile block) statement { return alongside{s.name, branch, meanwhile} })
}

type child struct {
	name             string
	workflow         int
	hasUID, outlives bool
	meanwhile        block
	policy           durable.ChildPolicy
	// cancels has its future cancelled before it is awaited.
	cancels bool
}

func (s child) run(f frame) error {
	suffix := "-" + f.place(s.name) + when(f.round > 0, "-again")
	started, err := f.Child(s.workflow, when(s.hasUID, f.uid+suffix), input{Alias: f.alias + suffix, Text: s.name}, s.policy)
	if err != nil {
		return f.note("", err)
	}
	if err := s.meanwhile.run(f); err != nil || s.outlives {
		return err
	}
	if s.cancels {
		if err := started.cancel(); err != nil {
			return err
		}
	}
	result, err := started.wait()
	return f.note("<"+result+">", err)
}

func (s child) String() string {
	return fmt.Sprintf("child %s of %s", s.name, workflowName(s.workflow)) + when(s.hasUID, " with a uid made from ours") +
		when(len(s.meanwhile) > 0, " meanwhile "+s.meanwhile.String()) + when(s.outlives, " not awaited") +
		when(s.policy != "", " under the policy "+string(s.policy)) + when(s.cancels, " then cancelled")
}

func (s child) simpler() []block {
	return vary(s.meanwhile, func(b block) statement {
		s.meanwhile = b
		return s
	})
}
