package platform

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	client "github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
)

// Routes that tests count and intercept.
const (
	AgentRoute     = "POST /api/v1/vercel-ai/{agent}"
	InferenceRoute = "POST /chat/completions"
	SnapshotRoute  = "POST /sandbox-snapshots"
)

// AgentSpec is the agentspec that benchmarks evaluate by default. Its agent is served under that name only.
const AgentSpec = "shouter"

// Evals is what a benchmark run reaches: ai-agents' evals API and its records in the real Solr, an agent on every
// runtime, a model, snapshots and dataset attachments. The agent and the model answer with the prompt in capitals.
type Evals struct {
	// Solr reads and writes the records without passing [Platform.Solr].
	Solr *solr.Client

	platform *Platform

	mu          sync.Mutex
	records     map[string]Object // by path under /evals
	snapshots   []Object
	attachments map[string]Object // by idempotency key
}

// Benchmark is a launch to make.
type Benchmark struct {
	Cases                        []Object
	Evaluators, ReportEvaluators []Object
	// Subjects get a run each. The default is one of AgentSpec.
	Subjects []Object
	// Config is the launch's. Evalset and Run are added to those records.
	Config, Evalset, Run Object
	Reproduces           string
}

// BenchmarkLaunch is the uids of what was made for a launch.
type BenchmarkLaunch struct {
	UID, Evalset      string
	Runs, Experiments []string
}

// AddEvals adds the routes, and Solr.
func (p *Platform) AddEvals() *Evals {
	p.UseSolr()
	direct, err := client.New(client.Settings{SolrURL: RealSolr(p.T).URL, SolrFieldsFile: p.SolrFieldsFile, CallTimeout: 60}, nil)
	require.NoError(p.T, err)
	p.T.Cleanup(direct.Close)
	e := &Evals{Solr: direct.Solr, platform: p, records: map[string]Object{}, attachments: map[string]Object{}}

	p.AllowPersonsAt(p.Ingress, p.Contents.Service)
	p.AIAgents.Handle("GET /evals/{path...}", Person, locked(&e.mu, func(r *Request) Reply {
		if record, ok := e.records[r.PathValue("path")]; ok {
			return JSON(http.StatusOK, record)
		}
		return Detail(http.StatusNotFound, "not found")
	}))
	p.Ingress.Handle("GET /health", Anyone, func(r *Request) Reply {
		if _, running := p.Runtimes.Behind(r); !running {
			return Detail(http.StatusBadGateway, "no pod")
		}
		return JSON(http.StatusOK, Object{"status": "ok"})
	})
	p.Ingress.Handle(AgentRoute, Person, e.agent)
	p.AIInference.Handle(InferenceRoute, Person, model)
	p.Runtimes.Handle(SnapshotRoute, Person, locked(&e.mu, e.snapshot))
	p.Runtimes.Handle("GET /sandbox-snapshots", Person, locked(&e.mu, func(*Request) Reply { return Success("snapshots", e.snapshots) }))
	p.Contents.Handle("POST /attachments", Person, locked(&e.mu, e.attach))
	return e
}

// Set replaces the answer to GET /evals/<path>. Nil makes it a 404.
func (e *Evals) Set(path string, answer Object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.records[path] = answer; answer == nil {
		delete(e.records, path)
	}
}

// Launch records a launch and its queued runs, as ai-agents does. They pin version 1 of an evalset that has since
// moved on to other cases.
func (e *Evals) Launch(b Benchmark) BenchmarkLaunch {
	made := BenchmarkLaunch{UID: "launch-" + rand.Text(), Evalset: "evalset-" + rand.Text()}
	with := func(record, more Object) Object {
		maps.Copy(record, more)
		return record
	}
	e.Set("evalsets/"+made.Evalset, Object{"evalset": with(Object{"name": "Shouting", "version": 2, "cases": []Object{{"id": "newer"}}}, b.Evalset)})
	e.Set("evalsets/"+made.Evalset+"/versions/1", Object{"version": Object{
		"cases": b.Cases, "evalset_evaluators": b.Evaluators, "report_evaluators": b.ReportEvaluators,
	}})
	e.Set("launches/"+made.UID, Object{"launch": Object{"account_uid": "account", "run_mode": "batch", "config": b.Config}})
	if b.Subjects == nil {
		b.Subjects = []Object{{"kind": "agentspec", "ref": AgentSpec}}
	}
	for _, subject := range b.Subjects {
		run, experiment := "run-"+rand.Text(), "experiment-"+rand.Text()
		made.Runs, made.Experiments = append(made.Runs, run), append(made.Experiments, experiment)
		e.Set("experiments/"+experiment, Object{"experiment": Object{"subject": subject}})
		e.Set("runs/"+run, Object{"run": with(Object{
			"launch_id": made.UID, "experiment_id": experiment, "evalset_id": made.Evalset, "evalset_version": 1,
			"owner_uid": "account", "budget_limit": nil, "compute": nil,
		}, b.Run)})
		e.put(e.Solr.Records("eval_runs"), run, solr.Fields{"launch_uid": made.UID, "experiment_uid": experiment, "summary": `{"origin":"cli"}`})
	}
	e.put(e.Solr.Records("eval_launches").Visible(), made.UID, solr.Fields{"evalset_uid": made.Evalset, "reproduces_launch_uid": b.Reproduces})
	return made
}

// DocID is the Solr id of a run or a launch, which is not its uid.
func DocID(uid string) string { return "doc-" + uid }

func (e *Evals) put(records solr.Records, uid string, fields solr.Fields) {
	fields["uid"], fields["status"] = uid, "queued"
	_, err := records.Put(e.platform.T.Context(), DocID(uid), fields, solr.MustNotExist)
	require.NoError(e.platform.T, err)
}

// EventStream answers with server-sent events. A string is sent as it is, and anything else as JSON.
func EventStream(events ...any) Reply {
	var body strings.Builder
	for _, event := range events {
		data, ok := event.(string)
		if !ok {
			encoded, _ := json.Marshal(event)
			data = string(encoded)
		}
		fmt.Fprintf(&body, "data: %s\n\n", data)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = w.Write([]byte(body.String()))
	})
}

type agentMessage struct {
	ID    string `json:"id"`
	Role  string `json:"role"`
	Parts []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	} `json:"parts"`
}

type agentChat struct {
	Trigger  string         `json:"trigger"`
	ID       string         `json:"id"`
	Message  agentMessage   `json:"message"`
	Messages []agentMessage `json:"messages"`
}

// Prompt is what a request to AgentRoute or InferenceRoute asks.
func (r *Request) Prompt() string {
	var body struct {
		Message  agentMessage
		Messages []struct{ Content string }
	}
	if json.Unmarshal(r.Content, &body) != nil || len(body.Messages) == 0 {
		return ""
	}
	if len(body.Message.Parts) > 0 {
		return body.Message.Parts[0].Text
	}
	return body.Messages[len(body.Messages)-1].Content
}

func (e *Evals) agent(r *Request) Reply {
	var chat agentChat
	if broken := r.Decode(&chat, "trigger", "id", "message", "messages"); broken != nil {
		return broken
	}
	runtime, running := e.platform.Runtimes.Behind(r)
	switch {
	case chat.Trigger != "submit-message" || len(chat.Messages) != 1 || chat.Message.Role != "user":
		return r.Violation("a task is one user message in a fresh session")
	case !running:
		return Detail(http.StatusBadGateway, "no pod")
	case r.PathValue("agent") != runtime.AgentSpecID:
		return Detail(http.StatusNotFound, "no such agent")
	}
	answer := []rune(strings.ToUpper(r.Prompt()))
	return EventStream(
		Object{"type": "tool-input-available", "toolName": "shout"},
		Object{"type": "text-delta", "delta": string(answer[:len(answer)/2])},
		Object{"type": "text-delta", "delta": string(answer[len(answer)/2:])},
		Object{"type": "finish", "messageMetadata": Object{"pydantic_ai": Object{"usage": Object{"input_tokens": 3, "output_tokens": 2, "credits": 0.25}}}},
		"[DONE]")
}

// Completion is AI Inference's answer in the OpenAI format.
func Completion(text string) Reply {
	return JSON(http.StatusOK, Object{
		"choices": []Object{{"message": Object{"role": "assistant", "content": text}}},
		"usage":   Object{"prompt_tokens": 3, "completion_tokens": 2},
	})
}

func model(r *Request) Reply {
	var body struct {
		Model       string   `json:"model"`
		Messages    []Object `json:"messages"`
		Temperature *float64 `json:"temperature"`
		Stream      bool     `json:"stream"`
	}
	if broken := r.Decode(&body, "messages", "stream"); broken != nil {
		return broken
	}
	if body.Stream || "Bearer "+r.Header.Get("X-API-Key") != r.Header.Get("Authorization") {
		return r.Violation("it takes the person's key in both headers, and doesn't stream")
	}
	return Completion(strings.ToUpper(r.Prompt()))
}

func (e *Evals) snapshot(r *Request) Reply {
	var body struct {
		RuntimeName string `json:"runtime_name"`
		Name        string `json:"name"`
		Description string `json:"description"`
		Stop        bool   `json:"stop"`
	}
	if broken := r.Decode(&body, "runtime_name", "name", "stop"); broken != nil {
		return broken
	}
	if !slices.ContainsFunc(e.platform.Runtimes.Running(), func(runtime Runtime) bool { return runtime.Name == body.RuntimeName }) {
		return Detail(http.StatusNotFound, "no such runtime")
	}
	if body.Stop {
		return r.Violation("a slot has more tasks to run")
	}
	e.snapshots = append(e.snapshots, Object{"uid": "snapshot-" + rand.Text(), "name": body.Name})
	return JSON(http.StatusAccepted, Object{"success": true})
}

func (e *Evals) attach(r *Request) Reply {
	var body struct {
		Source   string `json:"source_uid"`
		Sandbox  string `json:"sandbox_uid"`
		Provider string `json:"sandbox_provider"`
		Revision string `json:"revision_uid"`
		Mode     string `json:"mode"`
		Required bool   `json:"required"`
	}
	key := r.Header.Get("Idempotency-Key")
	if key == "" {
		return r.Violation("it needs an Idempotency-Key")
	}
	if broken := r.Decode(&body, "source_uid", "sandbox_uid", "sandbox_provider"); broken != nil {
		return broken
	}
	if e.attachments[key] == nil {
		e.attachments[key] = Object{"uid": "attachment-" + rand.Text(), "sandbox_uid": body.Sandbox, "revision_uid": body.Revision, "mode": cmp.Or(body.Mode, "rw")}
	}
	return JSON(http.StatusCreated, e.attachments[key])
}

// Attachments is every attachment made.
func (e *Evals) Attachments() []Object {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.attachments))
}

// Cases makes n cases, with ids from c0, that the agent and the model get right.
func Cases(n int) []Object {
	cases := make([]Object, n)
	for i := range cases {
		cases[i] = Object{
			"id": fmt.Sprint("c", i), "inputs": Object{"prompt": fmt.Sprint("task ", i)}, "expected_output": Object{"text": fmt.Sprint("TASK ", i)},
		}
	}
	return cases
}

// Record reads a record of a section of the mapping. It has no fields if there is none.
func (e *Evals) Record(section, id string) solr.Doc {
	docs, err := e.Solr.Records(section).Get(e.platform.T.Context(), id)
	require.NoError(e.platform.T, err)
	return append(docs, solr.Doc{})[0]
}

// Task reads the record of the nth of [Cases] in a run.
func (e *Evals) Task(run string, n int) solr.Doc {
	return e.Record("eval_tasks", fmt.Sprintf("%s:c%d", run, n))
}

// Asked counts how often the agents were asked each prompt, leaving out the tries of names that they don't have.
func (e *Evals) Asked() map[string]int {
	asked := map[string]int{}
	for _, r := range e.platform.Ingress.Calls(AgentRoute) {
		if r.PathValue("agent") == AgentSpec {
			asked[r.Prompt()]++
		}
	}
	return asked
}
