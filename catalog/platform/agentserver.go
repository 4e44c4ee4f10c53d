package platform

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const healthTimeout = 10 * time.Second

// AgentServer is the agent-runtimes server beside a runtime's Jupyter server.
type AgentServer struct{ rest.Service }

// AgentServer returns the agent server of the runtime with this ingress.
func (p *Platform) AgentServer(ingress string) AgentServer {
	base := strings.TrimRight(strings.Replace(ingress, "/jupyter/server/", "/agent-runtimes/", 1), "/")
	return AgentServer{rest.Service{Client: p.HTTP, Name: "the sandbox's agent server", Setting: "the runtime's ingress", URL: base}}
}

// Up reports whether the server answers its health check with anything below 500.
func (s AgentServer) Up(ctx context.Context) bool {
	err := s.Do(ctx, rest.Request{Method: http.MethodGet, Path: "/health", Once: true, Timeout: healthTimeout}, nil)
	status := rest.StatusOf(err)
	return err == nil || (status > 0 && status < http.StatusInternalServerError)
}
