// Package option holds what the options of package durable set, and the calls that each applies to.
package option

import (
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec/steps"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Verb is a kind of call, as a refusal names it.
type Verb string

// The verbs.
const (
	Start     Verb = "a start"
	Schedule  Verb = "a schedule"
	Send      Verb = "a signal"
	Step      Verb = "a step"
	Child     Verb = "a child"
	Find      Verb = "the finding of a child"
	CancelRun Verb = "a workflow's cancel of another run"
	SendFrom  Verb = "a workflow's signal"
	CallFrom  Verb = "a workflow's call of an update"
	Branch    Verb = "a branch"
	Stop      Verb = "a cancel or a termination"
	Retry     Verb = "a retry"
	Repair    Verb = "a pause, a resume, an acceptance or a fork"
	ExtraRuns Verb = "a trigger or a backfill"
)

// Settings is what a call's options add up to.
type Settings struct {
	store.Start
	OrStart *store.Start
	// Problem is why an option can't be applied.
	Problem                       error
	Retry                         *durabletype.RetryPolicy
	Edit                          steps.Edit
	AtMostOnce                    bool
	TotalTimeout, ProgressTimeout time.Duration
	IdempotencyKey                string
	Stored                        func()
	Before                        time.Time
	Reason                        string
	Redo                          []string
	Overlapping                   bool
}

// The verbs that several options share.
var (
	ForRuns  = []Verb{Start, Child, Schedule}
	ForSteps = []Verb{Step}
	ForSends = []Verb{Send}
)

// Call is the engine's form of a repair of a run.
func (s *Settings) Call(uid string) engine.Call {
	return engine.Call{UID: uid, By: s.By, Reason: s.Reason}
}
