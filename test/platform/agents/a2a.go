package agents

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func (w *Worker) newRPC(options ...a2asrv.RequestHandlerOption) http.Handler {
	server := a2asrv.NewHandler(executor{w}, append(options, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))...)
	switch w.binding {
	case A2Av03:
		return a2av0.NewJSONRPCHandler(server)
	case A2AHybrid:
		return hybrid(a2asrv.NewJSONRPCHandler(server))
	default:
		return a2asrv.NewJSONRPCHandler(server)
	}
}

func (w *Worker) newA2A() http.Handler {
	rpc := w.newRPC()
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		switch last := path.Base(r.URL.Path); {
		case last == "agent-card.json":
			w.serveCard(rw, r, strings.TrimSuffix(r.URL.Path, a2asrv.WellKnownAgentCardPath), "")
		case last == "pause", last == "steer", last == "terminate":
			w.serveCommand(rw, r, last)
		// Datalayer's workers are mounted with a trailing slash, and the SDK's examples without.
		case strings.HasSuffix(r.URL.Path, "/") != (w.binding == A2AHybrid):
			http.NotFound(rw, r)
		default:
			rpc.ServeHTTP(rw, r)
		}
	})
}

// InvokePath is where the SDK's examples serve JSON-RPC, and Tenant what the card of such a worker asks to be sent.
const (
	InvokePath = "/invoke"
	Tenant     = "tenant-1"
)

// NewSDKWorker starts a worker laid out as the SDK's examples are, with its card at the root. Its endpoint is its origin.
func NewSDKWorker(p *standin.Platform, binding Binding, script Script) *Worker {
	w, mux := newWorker(p, binding, script), http.NewServeMux()
	mux.HandleFunc(a2asrv.WellKnownAgentCardPath, func(rw http.ResponseWriter, r *http.Request) { w.serveCard(rw, r, InvokePath, Tenant) })
	rpc := sync.OnceValue(func() http.Handler {
		enforcer, err := a2asrv.NewAgentCardEnforcer(&a2a.AgentCard{Capabilities: a2a.AgentCapabilities{Streaming: !w.Unary.Load()}})
		assert.NoError(p.T, err)
		return w.newRPC(a2asrv.WithCallInterceptors(enforcer))
	})
	mux.HandleFunc(InvokePath, func(rw http.ResponseWriter, r *http.Request) { rpc().ServeHTTP(rw, r) })
	server := httptest.NewServer(mux)
	p.T.Cleanup(server.Close)
	w.Agent.Endpoint = execution.Text(server.URL)
	return w
}

func (w *Worker) serveCard(rw http.ResponseWriter, r *http.Request, endpoint, tenant string) {
	card := &a2a.AgentCard{
		Name: w.Agent.ID, Capabilities: a2a.AgentCapabilities{Streaming: !w.Unary.Load()},
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface("http://"+r.Host+endpoint, a2a.TransportProtocolJSONRPC)},
	}
	card.SupportedInterfaces[0].Tenant = tenant
	if w.Extended.Load() {
		routes := standin.Object{"pause": endpoint + "/pause", "steer": endpoint + "/steer"}
		card.Capabilities.Extensions = []a2a.AgentExtension{{URI: worker.ExtensionURI, Params: routes}}
	}
	if w.binding == A2Av03 {
		card.SupportedInterfaces[0].ProtocolVersion = a2av0.Version
		a2asrv.NewAgentCardHandler(a2av0.NewStaticAgentCardProducer(card)).ServeHTTP(rw, r)
		return
	}
	a2asrv.NewStaticAgentCardHandler(card).ServeHTTP(rw, r)
}

func (w *Worker) serveCommand(rw http.ResponseWriter, r *http.Request, command string) {
	var body struct {
		TaskID       string `json:"task_id"`
		Instructions string `json:"instructions"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	job := w.job(body.TaskID)
	switch {
	case err != nil || job == nil:
		standin.JSON(http.StatusOK, standin.Object{"success": false, "message": "no such task"}).ServeHTTP(rw, r)
		return
	case command == "steer":
		job.Steers <- body.Instructions
	default:
		job.pausing.Store(command == "pause")
		job.stop()
	}
	standin.JSON(http.StatusOK, standin.Object{"success": true}).ServeHTTP(rw, r)
}

var (
	hybridRequest = strings.NewReplacer(
		`"message/stream"`, `"SendStreamingMessage"`, `"message/send"`, `"SendMessage"`, `"tasks/get"`, `"GetTask"`,
		`"tasks/cancel"`, `"CancelTask"`, `"role":"user"`, `"role":"ROLE_USER"`, `"blocking":false`, `"returnImmediately":true`)
	notHybrid = regexp.MustCompile(`"kind":|"ROLE_|"method":"[A-Z]`)
	v1Enum    = regexp.MustCompile(`"(TASK_STATE|ROLE)_([A-Z_]+)"`)
)

// hybrid gives a 1.0 server the method names and enums of 0.3, and refuses any other spelling.
func hybrid(v1 http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || notHybrid.Match(body) {
			http.Error(rw, "not in this server's spelling", http.StatusUnprocessableEntity)
			return
		}
		r.Body = io.NopCloser(strings.NewReader(hybridRequest.Replace(string(body))))
		r.Header.Set(a2a.SvcParamVersion, string(a2a.Version))
		v1.ServeHTTP(respelled{rw}, r)
	})
}

type respelled struct{ http.ResponseWriter }

func (r respelled) Write(content []byte) (int, error) {
	_, err := r.ResponseWriter.Write(v1Enum.ReplaceAllFunc(content, func(enum []byte) []byte {
		return bytes.ToLower(bytes.ReplaceAll(v1Enum.ReplaceAll(enum, []byte(`"$2"`)), []byte("_"), []byte("-")))
	}))
	return len(content), err
}

func (r respelled) Flush() { _ = http.NewResponseController(r.ResponseWriter).Flush() }

type executor struct{ *Worker }

func (e executor) Execute(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		heard := true
		emit := func(event a2a.Event) { heard = heard && yield(event, nil) }
		job := &Job{Handle: string(task.TaskID), Tenant: task.Tenant, Prompt: task.Message.Parts[0].Text(), Header: http.Header{}}
		job.Meta, _ = task.Message.Metadata["datalayer"].(standin.Object)
		for name, values := range task.ServiceParams.List() {
			job.Header[http.CanonicalHeaderKey(name)] = values
		}
		job.Begin = func() { emit(a2a.NewStatusUpdateEvent(task, a2a.TaskStateWorking, nil)) }
		job.NeedInput = func() {
			emit(a2a.NewStatusUpdateEvent(task, a2a.TaskStateInputRequired, a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("Which one?"))))
			heard = false
		}
		var answer a2a.ArtifactID
		job.Say = func(text string) {
			chunk := a2a.NewArtifactUpdateEvent(task, answer, a2a.NewTextPart(text))
			if answer == "" {
				job.Begin()
				chunk = a2a.NewArtifactEvent(task, a2a.NewTextPart(text))
				answer, chunk.Artifact.Name = chunk.Artifact.ID, "answer"
			}
			emit(chunk)
		}
		e.accept(job)
		emit(a2a.NewSubmittedTask(task, task.Message))

		outcome := e.script(job)
		last := a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("That is all."))
		last.Metadata = job.report(outcome)
		emit(a2a.NewStatusUpdateEvent(task, map[Outcome]a2a.TaskState{
			Completes: a2a.TaskStateCompleted, Rejects: a2a.TaskStateRejected, Breaks: a2a.TaskStateFailed,
			Cancels: a2a.TaskStateCanceled, Pauses: a2a.TaskStateCanceled, OverBudget: a2a.TaskStateFailed,
		}[outcome], last))
	}
}

func (e executor) Cancel(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		job := e.job(string(task.TaskID))
		if job != nil {
			defer job.stop()
		}
		if job != nil && job.Stubborn.Load() {
			yield(nil, a2a.ErrTaskNotCancelable)
			return
		}
		yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCanceled, nil), nil)
	}
}
