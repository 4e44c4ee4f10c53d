package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// operations is what a workflow's function can do. The model and the library each supply it.
type operations interface {
	Step(name string, atMostOnce bool, attempts int, fn func(stepKey string) (string, error)) (string, error)
	Receive(signal string, timeout time.Duration) (string, error)
	Set(value string) error
	Append(value string) error
	Settle() error
	WithoutCancel() operations
	Go(name string, fn func(operations) (string, error)) future
	Map(name string, items, limit int, fn func(operations, int) (string, error)) ([]string, error)
	Child(workflow int, uid string, in input, policy durable.ChildPolicy) (future, error)
	ContinueAsNew(in input) error

	ReceiveUpdate(name string, timeout time.Duration) (request, error)
	Hold(size int, timeout time.Duration, fn func(operations) error) error
	FindChild(workflow int, uid string) (future, error)
	SendFrom(uid, signal, value string) error
	CallFrom(uid, value string, timeout time.Duration) (string, error)
	CancelRun(uid string) error
	LastResult() (string, error)
	Trace(step string) (string, error)
	Label() string
	SetLabel(value string) error
	Gather(signal string, size int, wait time.Duration) ([]string, error)
	Tenants(step string) (string, error)
	TimedStep(name string, how timing, fn func(stepKey string) (string, error)) (string, error)
	SQLStep(name string, fn func(stepKey string) (string, error)) (string, error)
}

// future is a branch or a child, for the branch that started it.
type future struct {
	wait   func() (string, error)
	cancel func() error
}

type input struct {
	// Alias stands for the uid of a child that was given none.
	Alias string
	Round int
	Text  string
	// FirstUID is the uid that the run had in its first round, which a fork of a later one doesn't share.
	FirstUID string
}

// frame is a branch's place in its program.
type frame struct {
	operations
	// send signals the run from outside.
	send    func(signal, value, idempotencyKey string) error
	world   *world
	version int
	// uid is the run's, and alias what scripts call the run.
	uid, alias string
	round      int
	firstUID   string
	// branch is empty in the function itself. Names that branches would race for end with it.
	branch string
	// turns has the index of each loop and Map around the statement.
	turns []int
	// seen lists every answer so far. Steps are given it and the run returns it, so a wrong answer shows.
	seen *[]string
}

// execute is the function of every workflow.
func execute(program block, f frame, in input) (string, error) {
	f.round, f.firstUID, f.seen = in.Round, in.FirstUID, &[]string{in.Text}
	err := program.run(f)
	return f.story(), err
}

func (f frame) story() string { return strings.Join(*f.seen, " ") }

func (f frame) note(value string, err error) error {
	if err != nil {
		value += "!" + codeOf(err)
	}
	*f.seen = append(*f.seen, value)
	return err
}

// effect returns the function of a step.
func (f frame) effect(name string, fails []int) func(stepKey string) (string, error) {
	given := f.story()
	return func(key string) (string, error) { return f.world.call(f.alias, name+f.branch, key, given, fails) }
}

func (f frame) inTurn(i int) frame {
	f.turns = append(slices.Clone(f.turns), i)
	return f
}

// place names one execution of a statement within a round.
func (f frame) place(name string) string {
	for _, turn := range f.turns {
		name += fmt.Sprint(".", turn)
	}
	return name
}

func (f frame) runBranch(ops operations, name string, body block) (string, error) {
	f.operations, f.branch, f.seen = ops, f.branch+"/"+name, new([]string)
	err := body.run(f)
	return "(" + f.story() + ")", err
}

// codeOf is the code that an error is stored with, or "ok" for none.
func codeOf(err error) string {
	if err == nil {
		return "ok"
	}
	if coded, ok := errors.AsType[*durable.Error](err); ok {
		return coded.Code
	}
	return durable.ErrFailed.Code
}

// statement is a piece of a program.
type statement interface {
	fmt.Stringer
	run(f frame) error
	// simpler lists what the shrinker may put in its place.
	simpler() []block
}

// block runs its statements until one returns an error.
type block []statement

func (b block) run(f frame) error {
	for _, s := range b {
		if err := s.run(f); err != nil {
			return err
		}
	}
	return nil
}

func (b block) String() string {
	parts := make([]string, len(b))
	for i, s := range b {
		parts[i] = s.String()
	}
	return "{" + strings.Join(parts, "; ") + "}"
}

// when returns text if a condition holds.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
