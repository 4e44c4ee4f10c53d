package catalog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	adapter "github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/platform/agents"
)

// These workers are written frame by frame, for what the SDKs' servers never send.

// rawWorker serves a handler at an endpoint of its own.
func (o *orchestra) rawWorker(protocol execution.Protocol, route standin.Route) execution.Agent {
	service := o.Platform.NewService("worker", "")
	o.Platform.AllowPersonsAt(service)
	service.Handle("/agent/", standin.Anyone, route)
	service.Handle("GET /.well-known/agent-card.json", standin.Anyone, func(*standin.Request) standin.Reply { return http.NotFoundHandler() })
	return execution.Agent{ID: "raw", Protocol: protocol, Endpoint: execution.Text(service.URL + "/agent/")}
}

// rawA2A has no card, knows no task, and streams the given results.
func (o *orchestra) rawA2A(results ...string) execution.Agent {
	return o.rawWorker(execution.A2A, func(r *standin.Request) standin.Reply {
		if r.Method == http.MethodGet {
			return http.NotFoundHandler()
		}
		if decoded[adapter.RPCMessage](o, r.Content).Method != "message/stream" {
			return standin.JSON(http.StatusOK, object{"jsonrpc": "2.0", "id": 1, "error": object{"code": -32001, "message": "no such task"}})
		}
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			for _, result := range results {
				fmt.Fprintf(w, ": keep-alive\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\r\ndata: \"result\":%s}\r\n\r\n", result)
			}
		})
	})
}

func TestOrchestrationTakesAMessageForAnAnswer(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		d := o.delegate(agents.NewExecution(o.rawA2A(`{"kind":"message","role":"agent","parts":[{"kind":"data","data":{"rows":42}}]}`)))
		d.ends(execution.Completed)
		assert.JSONEq(o, `{"rows":42}`, d.answer())
		assert.Equal(o, execution.JSONArtifact, d.artifacts()[0].Type)
	})
}

func TestOrchestrationFollowsAnA2ATaskThatOnlyTalks(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		status := func(state, part string) string {
			return `{"statusUpdate":{"taskId":"t","status":{"state":"` + state + `","message":{"parts":[` + part + `]}}}}`
		}
		d := o.delegate(agents.NewExecution(o.rawA2A(
			status("working", `{"data":{"tool_call":{"name":"count"}}}`), status("auth-required", ""),
			status("working", `{"data":{"tool_result":{"rows":42}}},{"text":"Forty"}`), status("working", `{"text":"-two."}`), status("completed", ""))))
		d.ends(execution.Completed)
		d.assertStory("assign [received] start [started] wait resume complete [completed]")
		assert.Equal(o, "Forty-two.", d.answer())
		assert.Equal(o, execution.Data{"phase": "tool_call", "tool_call": object{"name": "count"}}, d.noted("phase")[0].Data)
		assert.Equal(o, "tool_result", d.noted("phase")[1].Data["phase"])
	})
}

func TestOrchestrationAsksAgainForAResultThatOnlyTheFinalGetHas(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		e := agents.NewExecution(execution.Agent{})
		reattaches := func(in stepcall.Invocation) bool { return in.Step == "monitor" }
		answer := func(result string) string { return `{"jsonrpc":"2.0","id":1,"result":` + result + `}` }
		e.Agent = o.rawWorker(execution.A2A, func(r *standin.Request) standin.Reply {
			switch {
			case r.Method == http.MethodGet:
				return http.NotFoundHandler()
			case decoded[adapter.RPCMessage](o, r.Content).Method == "message/stream":
				return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Type", "text/event-stream")
					fmt.Fprintf(w, "data: %s\n\n", answer(`{"statusUpdate":{"taskId":"t","status":{"state":"completed"}}}`))
				})
			case strings.Contains(string(r.Content), `"t"`) && !slices.ContainsFunc(o.Invocations(e.ID), reattaches):
				return standin.Detail(http.StatusServiceUnavailable, "restarting")
			}
			return standin.JSON(http.StatusOK, json.RawMessage(answer(
				`{"kind":"task","id":"t","status":{"state":"completed"},"artifacts":[{"artifactId":"a","parts":[{"text":"Forty-two."}]}]}`)))
		})
		d := o.delegate(e)
		d.ends(execution.Completed)
		assert.Equal(o, "Forty-two.", d.answer())
		assert.Len(o, d.attempts(), 1)
	})
}

func TestOrchestrationRefusesAnACPWorkersOtherRequests(t *testing.T) {
	orchestrated(t, func(o *orchestra) {
		refusals := make(chan *adapter.RPCError, 1)
		converse := func(ctx context.Context, socket *websocket.Conn) {
			var prompt []byte
			for {
				_, frame, err := socket.Read(ctx)
				if err != nil {
					return
				}
				message := decoded[adapter.RPCMessage](o, frame)
				reply := `{"jsonrpc":"2.0","id":` + string(message.ID) + `,"result":{"protocolVersion":1,"sessionId":"s"}}`
				switch message.Method {
				case "session/prompt":
					prompt, reply = message.ID, `{"jsonrpc":"2.0","id":"r1","method":"fs/read_text_file","params":{"sessionId":"s","path":"/data.csv"}}`
				case "":
					refusals <- message.Error
					reply = `{"jsonrpc":"2.0","id":` + string(prompt) + `,"result":{"stopReason":"max_turn_requests"}}`
				}
				assert.NoError(o, socket.Write(ctx, websocket.MessageText, []byte(reply)))
			}
		}
		d := o.delegate(agents.NewExecution(o.rawWorker(execution.ACP, func(*standin.Request) standin.Reply {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if socket, err := websocket.Accept(w, r, nil); assert.NoError(o, err) {
					converse(r.Context(), socket)
				}
			})
		})))
		assert.Equal(o, execution.Data{"budget": "model", "limit": "requests", "delegated": false}, d.fails(execution.BudgetExhausted).Details)
		assert.Len(o, d.faults(execution.UnsupportedOperation), 1)
		require.Len(o, refusals, 1)
		assert.Equal(o, adapter.MethodNotFound, (<-refusals).Code)
	})
}

func TestOrchestrationDoesNotRetryAWorkerThatRefusesItsToken(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		d := o.delegate(agents.NewExecution(o.rawWorker(binding.Protocol(), func(r *standin.Request) standin.Reply {
			return standin.Detail(http.StatusUnauthorized, "not a valid credential: "+r.Header.Get("Authorization"))
		})))
		d.fails(execution.WorkerRejected)
		assert.Len(o, d.attempts(), 1)
	})
}

func TestOrchestrationDoesNotDialAnUnlistedPrivateAddress(t *testing.T) {
	onBindings(t, bothProtocols, func(o *orchestra, binding agents.Binding) {
		o.settings.WorkerNetworks = ""
		agent := o.rawWorker(binding.Protocol(), func(r *standin.Request) standin.Reply { return r.Violation("it was reached") })
		d := o.delegate(agents.NewExecution(agent))
		assert.Contains(o, d.fails(execution.PermissionDenied).Message, "DATALAYER_DURABLE_WORKER_NETWORKS")
		assert.Len(o, d.attempts(), 1)
	})
}
