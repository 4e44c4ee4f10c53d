package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// system is what a script calls. The model and the library each supply it.
type system interface {
	Start(workflow int, uid, text string) (existed bool, err error)
	Send(uid, signal, value, idempotencyKey string) error
	Cancel(uid string) error
	Terminate(uid string) error
	Pause(uid string) error
	Resume(uid string) error
	Retry(uid string, redo []string) error
	Fork(uid, step, newUID string) (existed bool, err error)
	// Deploy replaces any worker with one of the next version, or of the same.
	Deploy(next bool)
	StopWorkers()
	// Expire has retention delete every run that has ended.
	Expire()

	// Update doesn't wait: its caller's answer is among the facts, once it has one.
	Update(uid string, request signal)
	Deliver(uid string, s signal) error
	StartAgain(workflow int, uid, text string) (existed bool, err error)
	StartUnder(how admission, uid, text string) (existed bool, err error)
	// StartAndSend does both in one transaction of database/sql.
	StartAndSend(uid, text string, commits bool) error
	CancelInTransaction(uid string, commits bool) error
	Schedule() error
	PauseSchedule(paused bool) error
	Trigger(uid string, overlapping bool) (existed bool, err error)
	Backfill(b backfill) error
}

// call is a line of a script.
type call struct {
	text string
	// make returns the answer.
	make func(system) string
}

func startCall(workflow int, uid, text string) call {
	return call{fmt.Sprintf("start %s as %s with %s", workflowName(workflow), uid, text), func(s system) string { return created(s.Start(workflow, uid, text)) }}
}

func sendCall(uid, signal, value, key string) call {
	return call{fmt.Sprintf("send %s %s=%s", uid, signal, value) + when(key != "", " with key "+key), func(s system) string { return codeOf(s.Send(uid, signal, value, key)) }}
}

func runCall(verb string, method func(system, string) error, uid string) call {
	return call{verb + " " + uid, func(s system) string { return codeOf(method(s, uid)) }}
}

func retryCall(uid string, redo []string) call {
	return call{"retry " + uid + when(redo != nil, fmt.Sprint(" redoing ", redo)), func(s system) string { return codeOf(s.Retry(uid, redo)) }}
}

func forkCall(uid, step, newUID string) call {
	return call{fmt.Sprintf("fork %s from %q as %s", uid, step, newUID), func(s system) string { return created(s.Fork(uid, step, newUID)) }}
}

func fleetCall(text string, change func(system)) call {
	return call{text, func(s system) string { change(s); return codeOf(nil) }}
}

var (
	deployCall  = fleetCall("deploy the next version", func(s system) { s.Deploy(true) })
	restartCall = fleetCall("restart the workers", func(s system) { s.Deploy(false) })
	stopCall    = fleetCall("stop the workers", system.StopWorkers)
	expireCall  = fleetCall("expire the ended runs", system.Expire)
)

func created(existed bool, err error) string {
	if existed {
		return "existed"
	}
	return codeOf(err)
}

// script begins with an empty store, and a worker of version 1.
type script struct {
	// programs has each workflow's. A workflow's children are of later ones.
	programs []block
	calls    []call
	// noCache has a run replayed after every wait. viaWorker makes the calls from the worker's process, if there is one.
	noCache, viaWorker bool
	// traced has every process instrumented.
	traced bool
}

func workflowName(i int) string { return fmt.Sprint("W", i) }

// caller and reason are given with the script's nth call.
func caller(n int) string { return fmt.Sprint("caller", n) }
func reason(n int) string { return fmt.Sprint("reason", n) }

// isOnce reports whether a signal of that name is a decision.
func isOnce(signal string) bool { return strings.HasPrefix(signal, "vote") }

func (s script) String() string {
	var text strings.Builder
	for i, program := range s.programs {
		text.WriteString(when(len(program) > 0, fmt.Sprintln(workflowName(i), "=", program)))
	}
	text.WriteString(when(s.noCache, "(workers cache no run)\n") + when(s.viaWorker, "(calls go through the worker)\n"))
	for i, c := range s.calls {
		fmt.Fprintf(&text, "%2d. %s\n", i+1, c.text)
	}
	return text.String()
}

type ending struct {
	status durable.Status
	// outcome is the result, or the error's code.
	outcome string
}

// view is what a client can read of a run.
type view struct {
	ending
	uid, workflow, forkedFrom string
	isChild                   bool
	round                     int
	paused, cancelled         bool
	// awaits has the signals that would wake it, and any lock, turn or rate.
	awaits                               []string
	state, label                         string
	stream, unreadSignals, interventions []string
}

// facts lists what is compared, a line for each.
func (v view) facts(working bool) (facts []string) {
	add := func(holds bool, fact ...any) {
		if holds {
			facts = append(facts, v.uid+" "+strings.TrimSpace(fmt.Sprintln(fact...)))
		}
	}
	open := !v.status.Ended()
	// Whether a call leaves a run queued or waiting is not documented, and shows only while no worker runs.
	moving := working && !v.paused
	add(true, "is a run of", v.workflow, "in round", v.round)
	add(open, "is open")
	add(open && moving, "is", v.status, "for", slices.Compact(slices.Sorted(slices.Values(v.awaits))))
	add(!open, "has", v.status, "with", v.outcome)
	add(v.isChild, "is a child")
	add(v.forkedFrom != "", "is a fork")
	add(open && v.paused, "is paused")
	add(open && v.cancelled, "has accepted a cancel")
	add(v.label != "", "has the label", v.label)
	add(v.state != "", "has the state", v.state)
	// Only each branch's own items have an order.
	stream := slices.SortedStableFunc(slices.Values(v.stream), func(a, b string) int {
		return strings.Compare(a[:strings.Index(a, ":")], b[:strings.Index(b, ":")])
	})
	add(len(stream) > 0, "has streamed", stream)
	add(len(v.unreadSignals) > 0, "has not read", v.unreadSignals)
	add(len(v.interventions) > 0, "has had", strings.Join(v.interventions, ", "))
	return facts
}
