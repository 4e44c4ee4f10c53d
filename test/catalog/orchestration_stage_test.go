package catalog_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

// orchestra is a stage with ai-agents' control plane on it.
type orchestra struct {
	*stage
	control *agents.ControlPlane
	// solrFaults sends Solr's traffic through the stand-in's proxy, which doubles its cost.
	solrFaults bool
	settings   orchestration.Settings
}

func newOrchestra(s *stage) *orchestra {
	o := &orchestra{stage: s, control: agents.NewControlPlane(s.Platform)}
	o.settings.WorkerNetworks = "127.0.0.1"
	s.Configure = func(settings *workflows.Settings) {
		settings.Orchestration, settings.Platform.Tick = o.settings, orchestraTick
		if !o.solrFaults {
			settings.Platform.SolrURL = standin.RealSolr(s.T).URL
		}
	}
	return o
}

// orchestraTick is longer than the stand-ins' own, because every tick here reads Solr.
const orchestraTick = 3 * standin.Tick

func orchestrated(t *testing.T, test func(o *orchestra)) {
	onOneEngine(t, func(s *stage) { test(newOrchestra(s)) })
}

// onBindings runs a test once for each kind of worker, in parallel.
func onBindings(t *testing.T, bindings []agents.Binding, test func(o *orchestra, binding agents.Binding)) {
	t.Parallel()
	for _, binding := range bindings {
		t.Run(string(binding), func(t *testing.T) { orchestrated(t, func(o *orchestra) { test(o, binding) }) })
	}
}

var bothProtocols = []agents.Binding{agents.A2AHybrid, agents.ACP}

func (o *orchestra) newWorker(binding agents.Binding, script agents.Script) *agents.Worker {
	return agents.NewWorker(o.Platform, binding, script)
}

// working is the script that says "Forty", and "-two." once gate is closed.
func working(gate <-chan struct{}) agents.Script {
	return func(job *agents.Job) agents.Outcome {
		job.Say("Forty")
		outcome := job.Hold(gate)
		if outcome == agents.Completes {
			job.Say("-two.")
		}
		return outcome
	}
}

// delegated is an execution as ai-agents sees it.
type delegated struct {
	*orchestra
	*store.Record
	id string
}

func (o *orchestra) accept(e execution.Execution) *delegated {
	return &delegated{o, o.control.Accept(e), e.ID}
}

func (d *delegated) arguments() orchestration.Arguments {
	return orchestration.Arguments{ExecutionID: d.id, AccountUID: d.control.Account, UserUID: person, Traceparent: string(d.Execution().Trace.Traceparent)}
}

func (d *delegated) start() *delegated {
	_, err := d.TryStart("ai-agents", orchestration.Name, d.id, d.arguments())
	require.NoError(d.T, err)
	return d
}

func (o *orchestra) delegate(e execution.Execution) *delegated { return o.accept(e).start() }

func (d *delegated) now() execution.Execution {
	e, err := d.Refresh(d.Context())
	require.NoError(d.T, err)
	return e
}

// until waits for a live state, and for its event.
func (d *delegated) until(state execution.State) {
	d.Helper()
	d.Eventually("the execution is "+string(state), func() bool {
		e := d.now()
		require.False(d.T, e.Status.Terminal(), "the execution is %s: %s", e.Status, e.StatusMessage)
		return e.Status == state && len(d.eventsWhere(func(event execution.Event) bool { return event.State != nil && *event.State == state })) > 0
	})
}

// ends waits until the execution has ended in a state and all its runs have too, and looks for secrets in what was stored.
func (d *delegated) ends(state execution.State) execution.Execution {
	d.Helper()
	var e execution.Execution
	d.Eventually("the execution's runs end", func() bool {
		for number := 1; ; number++ {
			if run, err := d.Backend().Describe(d.Context(), orchestration.RunUID(d.id, number)); err != nil || !run.Status.Ended() {
				return false
			}
			if e = d.now(); number >= e.AttemptCount {
				return true
			}
		}
	})
	require.Equal(d.T, state, e.Status, "%s\n%s", e.StatusMessage, d.encode(d.eventsWhere(func(event execution.Event) bool { return event.Error != nil })))
	d.holdsNoSecret("the execution store", string(d.encode([]any{e, d.events(), d.attempts(), d.artifacts()})))
	return e
}

func (d *delegated) fails(code execution.Code) execution.Error {
	d.Helper()
	e := d.ends(execution.Failed)
	require.Equal(d.T, code, e.Error.Code, e.Error.Message)
	return *e.Error
}

// command stores a command and signals the newest run, as ai-agents does, and returns its key.
func (d *delegated) command(name, text string) string {
	key := d.control.Receive(d.Record, name, text)
	_ = d.Signal(orchestration.RunUID(d.id, d.now().AttemptCount), name, object{"reason": text}) // the run may have read the store and ended
	return key
}

func (d *delegated) events() []execution.Event { return executionEvents(d.T, d.Record, 0) }

func (d *delegated) eventsWhere(match func(execution.Event) bool) []execution.Event {
	return slices.DeleteFunc(d.events(), func(event execution.Event) bool { return !match(event) })
}

func (d *delegated) faults(code execution.Code) []execution.Event {
	return d.eventsWhere(func(event execution.Event) bool { return event.Type == execution.Errored && event.Error.Has(code) })
}

// noted returns the events whose data has a key.
func (d *delegated) noted(key string) []execution.Event {
	return d.eventsWhere(func(event execution.Event) bool { return event.Data[key] != nil })
}

func (d *delegated) untilNoted(key string) execution.Event {
	d.Helper()
	d.Eventually("an event notes "+key, func() bool { return len(d.noted(key)) > 0 })
	return d.noted(key)[0]
}

// story is the moves, the attempts' milestones in brackets, and the errors with a "!", in order.
func (d *delegated) story() []string {
	var story []string
	for _, event := range d.events() {
		switch {
		case event.Move != nil:
			story = append(story, string(*event.Move))
		case event.Acknowledgement != nil && event.Acknowledgement.Command == "":
			story = append(story, "["+string(event.Acknowledgement.Kind)+"]")
		case event.Error != nil:
			story = append(story, "!"+string(event.Error.Code))
		}
	}
	return story
}

func (d *delegated) assertStory(want string) {
	d.Helper()
	assert.Equal(d.T, want, strings.Join(d.story(), " "))
}

func (d *delegated) assertMoves(want string) {
	d.Helper()
	moves := slices.DeleteFunc(d.story(), func(part string) bool { return part[0] == '[' || part[0] == '!' })
	assert.Equal(d.T, want, strings.Join(moves, " "), d.story())
}

func (d *delegated) attempts() []execution.Attempt {
	attempts, err := d.Attempts(d.Context())
	require.NoError(d.T, err)
	return attempts
}

func (d *delegated) artifacts() []execution.Artifact {
	artifacts, err := d.Artifacts(d.Context())
	require.NoError(d.T, err)
	return artifacts
}

func (d *delegated) answer() string {
	d.now()
	answer, err := d.Answer(d.Context())
	require.NoError(d.T, err)
	return answer
}

// parked waits until an attempt's run holds no slot in a step.
func (d *delegated) parked(attempt int, step string) wire.Run {
	d.Helper()
	return d.UntilWaiting(orchestration.RunUID(d.id, attempt), step)
}

func (o *orchestra) untilStopped(job *agents.Job) {
	o.Helper()
	o.Eventually("the worker is told to stop", func() bool {
		select {
		case <-job.Stopped():
			return true
		default:
			return false
		}
	})
}

// assertReleased checks that nothing is held any more.
func (o *orchestra) assertReleased() {
	o.Helper()
	o.Eventually("the sandboxes stop", func() bool { return len(o.Platform.Runtimes.Running()) == 0 })
	assert.Empty(o, o.Platform.IAM.Reservations())
	for _, grant := range o.Platform.IAM.Grants() {
		assert.True(o, grant.Revoked, "the grant of %s", grant.TaskUID)
	}
}
