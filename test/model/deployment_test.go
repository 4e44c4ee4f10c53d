package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// heartbeat is short, because a run whose version is gone may wait for a sweep.
const heartbeat = 50 * time.Millisecond

// deployment is the real system.
type deployment struct {
	*rig.Rig
	script  script
	world   *world
	version int
	// now counts the script's calls.
	now    int
	worker *rig.Node
	// caller is the client of a process with no worker.
	caller *durable.Client
	// uids has the uid that each alias stands for.
	uids map[string]string
}

func newDeployment(r *rig.Rig, s script) *deployment {
	d := &deployment{Rig: r, script: s, world: newWorld(), uids: map[string]string{}}
	if d.caller = d.Client(); s.traced {
		d.caller = d.Node(d.instrumented(durable.Config{})).Client
	}
	d.Deploy(true)
	d.createTable()
	return d
}

// aliasOf returns what scripts call a run: its uid, unless the library made that up.
func aliasOf(uid string, in input) string {
	if strings.Contains(uid, "~") {
		return earlierAlias(uid, in)
	}
	if strings.HasPrefix(uid, "run") {
		return uid
	}
	return in.Alias
}

func (d *deployment) uid(alias string) string { return cmp.Or(d.uids[alias], alias) }

func (d *deployment) client() *durable.Client {
	if d.script.viaWorker && d.worker != nil {
		return d.worker.Client
	}
	return d.caller
}

func (d *deployment) Start(i int, uid, text string) (bool, error) {
	return d.start(d.clientFor(text), i, uid, text)
}

func (d *deployment) start(client *durable.Client, i int, uid, text string, options ...durable.Option) (bool, error) {
	run, err := workflow(i).Start(onBehalfOf(d.Ctx, text), client, uid, input{Text: text}, options...)
	return err == nil && run.Existed, err
}

func (d *deployment) Send(uid, name, value, key string) error {
	return d.send(d.clientFor(value), d.uid(uid), signal{name: name, value: value, key: key})
}

func (d *deployment) send(client *durable.Client, uid string, s signal) error {
	return signalNamed(s.name).Send(onBehalfOf(d.Ctx, s.value), client, uid, s.value, s.options()...)
}

func (d *deployment) by() durable.Option      { return durable.By(caller(d.now)) }
func (d *deployment) because() durable.Option { return durable.Because(reason(d.now)) }

func (d *deployment) Cancel(uid string) error {
	return d.client().Cancel(d.Ctx, d.uid(uid), reason(d.now), d.by())
}

func (d *deployment) Terminate(uid string) error {
	return d.client().Terminate(d.Ctx, d.uid(uid), reason(d.now), d.by())
}

func (d *deployment) Pause(uid string) error {
	return d.client().Pause(d.Ctx, d.uid(uid), d.by(), d.because())
}

func (d *deployment) Resume(uid string) error {
	return d.client().Resume(d.Ctx, d.uid(uid), d.by(), d.because())
}

func (d *deployment) Retry(uid string, redo []string) error {
	options := []durable.Option{d.by(), d.because()}
	if redo != nil {
		options = append(options, durable.Redo(redo...))
	}
	return d.client().Retry(d.Ctx, d.uid(uid), options...)
}

func (d *deployment) Fork(uid, step, newUID string) (bool, error) {
	run, err := d.client().Fork(d.Ctx, d.uid(uid), step, newUID, d.by(), d.because())
	return err == nil && run.Existed, err
}

func (d *deployment) Deploy(next bool) {
	if d.StopWorkers(); next {
		d.version++
	}
	version := d.version
	config := durable.Config{Version: fmt.Sprint(version), Heartbeat: heartbeat, Interceptors: interceptors(version)}
	for i, program := range d.script.programs {
		config.Workflows = append(config.Workflows, workflow(i).Handle(func(ctx durable.Context, in input) (string, error) {
			send := func(name, value, key string) error {
				return d.send(d.Client(), ctx.UID(), signal{name: name, value: value, key: key})
			}
			return execute(program, frame{operations: library{ctx, i, d}, send: send, world: d.world, version: version, uid: ctx.UID(), alias: aliasOf(ctx.UID(), in)}, in)
		}))
	}
	var options []rig.Option
	if d.script.noCache {
		options = append(options, rig.NoCache)
	}
	d.worker = d.Node(d.instrumented(config), options...)
}

func (d *deployment) StopWorkers() {
	if d.worker != nil {
		d.worker.Stop(d.Ctx)
		d.worker = nil
	}
}

func (d *deployment) Expire() {
	idle := durable.Workflow[int, int]{Name: "Idle", Queue: "idle"}.Handle(func(durable.Context, int) (int, error) { return 0, nil })
	time.Sleep(2 * brief)
	purger := d.Node(durable.Config{Workflows: []durable.Handler{idle}, Retention: brief})
	defer purger.Stop(d.Ctx)
	d.Eventually("the ended runs are deleted", func() bool { return len(d.list(durable.Completed, durable.Failed, durable.Cancelled)) == 0 })
}

func (d *deployment) list(statuses ...durable.Status) []durable.Summary {
	page, err := d.Client().List(d.Ctx, durable.Filter{Statuses: statuses, Limit: 1000})
	require.NoError(d.T, err)
	return page.Runs
}

// busy reports whether a worker has yet to do something for a run.
func (d *deployment) busy(run durable.Summary) bool {
	timerDue := run.Status == durable.Waiting && !run.WakeAt.IsZero() && run.WakeAt.Sub(run.UpdatedAt) < long/2
	return d.worker != nil && (run.Status == durable.Running || run.Status == durable.Queued || timerDue)
}

// hasChores reports whether a worker has yet to follow up an ending, which no client can see.
func (d *deployment) hasChores() bool {
	runs, err := d.Observer().Runner().Store.WithChores(d.Ctx, 1)
	require.NoError(d.T, err)
	return d.worker != nil && len(runs) > 0
}

// facts reads all that is compared with the model.
func (d *deployment) facts(runs []durable.Summary) []string {
	facts := slices.Concat(d.world.log(), d.rowFacts(), d.scheduleFacts())
	for _, run := range runs {
		facts = append(facts, d.view(run.UID).facts(d.worker != nil)...)
	}
	return facts
}

func (d *deployment) view(uid string) view {
	run := d.Describe(uid)
	var in input
	require.NoError(d.T, json.Unmarshal(run.Input, &in))
	v := view{
		uid: aliasOf(uid, in), workflow: run.Workflow, isChild: run.ParentUID != "", forkedFrom: run.ForkedFrom,
		ending: ending{status: run.Status}, round: run.Round, paused: run.Paused, cancelled: run.Cancel != nil,
		label: run.Labels[labelName],
	}
	d.uids[v.uid] = uid
	switch {
	case run.Stalled != nil:
		v.status = durable.Status("stalled by " + run.Stalled.Cause.Error())
	case run.Status.Ended() && canStartAgain(uid):
		// Result might wait for the next run, which may have taken the uid by now.
		if run.Error != nil {
			v.outcome = run.Error.Code
		} else {
			require.NoError(d.T, json.Unmarshal(run.Result, &v.outcome))
		}
	case run.Status.Ended():
		var err error
		if v.outcome, err = workflow(0).Run(d.Client(), uid).Result(d.Ctx); err != nil {
			v.outcome = codeOf(err)
		}
	}
	for _, condition := range run.Conditions {
		switch condition.Kind {
		case "signal", "update":
			v.awaits = append(v.awaits, condition.Name)
		case "lock", "turn", "rate":
			v.awaits = append(v.awaits, condition.Kind)
		}
	}
	for _, signal := range filter(run.Signals, func(s durable.SignalInfo) bool { return s.Unread }) {
		v.unreadSignals = append(v.unreadSignals, signal.Name+"="+strings.Trim(string(signal.Value), `"`))
	}
	for _, i := range filter(run.Interventions, func(i durable.Intervention) bool { return strings.HasPrefix(i.By, "caller") }) {
		v.interventions = append(v.interventions, fmt.Sprint(i.Action, " by ", i.By, " because ", i.Reason))
	}
	var err error
	v.state, _, err = state.Get(d.Ctx, d.Client(), uid)
	for item, readErr := range stream.Read(d.Ctx, d.Client(), uid, 0) {
		v.stream, err = append(v.stream, item.Value), errors.Join(err, readErr)
	}
	require.NoError(d.T, err)
	return v
}
