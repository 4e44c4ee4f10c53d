// Package agents holds the other side of orchestration for tests: scripted
// workers served by the public A2A and ACP Go SDKs, and ai-agents' control plane.
package agents

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// Binding is a protocol, in one of its variants.
type Binding string

// The bindings.
const (
	A2Av1  Binding = "a2a-1.0"
	A2Av03 Binding = "a2a-0.3"
	// A2AHybrid is what Datalayer's workers speak.
	A2AHybrid Binding = "a2a-hybrid"
	ACP       Binding = "acp"
	// ACPNoLoad does not declare loadSession.
	ACPNoLoad Binding = "acp-without-load"
)

// Bindings lists them all.
var Bindings = []Binding{A2Av1, A2Av03, A2AHybrid, ACP, ACPNoLoad}

// Protocol is the binding's protocol.
func (b Binding) Protocol() execution.Protocol { return execution.Protocol(b[:3]) }

// Outcome is how a job ends.
type Outcome int

// The outcomes.
const (
	Completes Outcome = iota
	Rejects
	Breaks
	Cancels
	// Pauses keeps the checkpoint "checkpoint-<job number>".
	Pauses
	// OverBudget reports that the limit outputTokens was reached.
	OverBudget
)

// Script is what a worker does with a job. It goes on whether or not anybody is connected.
type Script func(*Job) Outcome

// Answers is the script that says text and completes.
func Answers(text string) Script {
	return func(job *Job) Outcome {
		job.Say(text)
		return Completes
	}
}

// Job is one objective that a worker was sent.
type Job struct {
	// Number counts the worker's jobs from 1.
	Number int
	// Handle is the task's or the session's id.
	Handle, Prompt string
	// Tenant is the one that an A2A request named.
	Tenant string
	// Meta is what was sent under the key "datalayer".
	Meta standin.Object
	// Header is the request's, or the handshake's.
	Header http.Header
	// Steers receives the instructions sent during the job.
	Steers chan string
	// Stubborn makes the worker go on after a cancel.
	Stubborn atomic.Bool

	// Begin says that the worker is working. Say and Ask do too.
	Begin func()
	// Say adds to the answer.
	Say func(text string)
	// Ask requests permission, and returns the id of the option chosen: allow-once, reject-once, or "". Only ACP has it.
	Ask func(tool string) string
	// NeedInput reports input-required, which ends the script's say. Only A2A has it.
	NeedInput func()

	stopped context.Context
	stop    context.CancelFunc
	pausing atomic.Bool
	session *session
}

// Stopped is closed when the worker is told to cancel or pause, or the test ends.
func (j *Job) Stopped() <-chan struct{} { return j.stopped.Done() }

// Hold waits for gate, which may be nil, and returns Completes; or for a cancel or a pause, and returns that.
func (j *Job) Hold(gate <-chan struct{}) Outcome {
	select {
	case <-gate:
		return Completes
	case <-j.Stopped():
		if j.pausing.Load() {
			return Pauses
		}
		return Cancels
	}
}

// report is what the worker sends with its ending.
func (j *Job) report(outcome Outcome) standin.Object {
	report := standin.Object{"usage": standin.Object{"inputTokens": 11, "outputTokens": 7}}
	switch outcome {
	case Pauses:
		report["paused"] = standin.Object{"checkpointId": "checkpoint-" + strconv.Itoa(j.Number)}
	case OverBudget:
		report["error"] = standin.Object{"code": "budget_exhausted", "message": "Too many tokens.", "details": standin.Object{"limit": "outputTokens"}}
	}
	return standin.Object{"datalayer": report}
}

// Worker is a scripted agent.
type Worker struct {
	// Agent binds an execution to the worker.
	Agent execution.Agent
	// Extended declares the orchestration extension, Unary an A2A worker that does not stream. Down answers 503 to everything.
	Extended, Unary, Down atomic.Bool

	binding Binding
	script  Script
	life    context.Context

	mu        sync.Mutex
	jobs      []*Job
	forgotten int
	handler   http.Handler
	// line ends, and is replaced, to drop every connection.
	line   context.Context
	hangUp context.CancelFunc
}

func newWorker(p *standin.Platform, binding Binding, script Script) *Worker {
	w := &Worker{binding: binding, script: script, life: p.T.Context()}
	w.Agent = execution.Agent{ID: "agent-" + string(binding), Capability: "answer", Protocol: binding.Protocol()}
	w.Restart()
	return w
}

// NewWorker starts a worker that has an endpoint of its own.
func NewWorker(p *standin.Platform, binding Binding, script Script) *Worker {
	w, service := newWorker(p, binding, script), p.NewService(string(binding), "")
	p.AllowPersonsAt(service) // which kind of token it gets is for tests to check
	serve := func(*standin.Request) standin.Reply { return w }
	service.Handle("/agent", standin.Anyone, serve)
	service.Handle("/agent/", standin.Anyone, serve)
	w.Agent.Endpoint = execution.Text(service.URL + "/agent")
	if binding.Protocol() == execution.ACP {
		w.Agent.Endpoint = "ws" + w.Agent.Endpoint[len("http"):]
	}
	return w
}

func (w *Worker) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	handler, line := w.handler, w.line
	w.mu.Unlock()
	if w.Down.Load() {
		http.Error(rw, "down", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(line, cancel)()
	handler.ServeHTTP(rw, r.WithContext(ctx))
	if line.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}

// Disconnect drops every connection. The jobs go on.
func (w *Worker) Disconnect() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hangUp != nil {
		w.hangUp()
	}
	w.line, w.hangUp = context.WithCancel(w.life)
}

// Restart drops every connection and forgets every task and session.
func (w *Worker) Restart() {
	w.mu.Lock()
	w.forgotten, w.handler = len(w.jobs), http.HandlerFunc(w.serveACP)
	if w.binding.Protocol() == execution.A2A {
		w.handler = w.newA2A()
	}
	w.mu.Unlock()
	w.Disconnect()
}

// Jobs is every job that the worker was sent, oldest first.
func (w *Worker) Jobs() []*Job {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.jobs)
}

func (w *Worker) accept(job *Job) {
	job.stopped, job.stop = context.WithCancel(w.life)
	job.Steers = make(chan string, 16)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.jobs = append(w.jobs, job)
	job.Number = len(w.jobs)
}

// job returns the job with that handle, or nil if the worker doesn't know it.
func (w *Worker) job(handle string) *Job {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, job := range w.jobs[w.forgotten:] {
		if job.Handle == handle {
			return job
		}
	}
	return nil
}

// Bearer is the token that the job came with.
func (j *Job) Bearer() string { return strings.TrimPrefix(j.Header.Get("Authorization"), "Bearer ") }
