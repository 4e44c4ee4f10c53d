package agents

import (
	"net/http"
	"slices"
	"sync"

	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// Registration is an agent that was created on a runtime.
type Registration struct {
	Runtime      string           `json:"-"`
	Name         string           `json:"name"`
	Description  string           `json:"description"`
	Transport    string           `json:"transport"`
	EnableSkills bool             `json:"enable_skills"`
	AgentSpecID  string           `json:"agent_spec_id"`
	SystemPrompt string           `json:"system_prompt"`
	Model        string           `json:"model"`
	Tools        []string         `json:"tools"`
	MCPServers   []standin.Object `json:"selected_mcp_servers"`
	Subagents    standin.Object   `json:"subagents"`
	// Worker serves the agent.
	Worker *Worker `json:"-"`
}

// Launched is the agent server of every runtime.
type Launched struct {
	mu     sync.Mutex
	agents []Registration
}

// Launch serves, behind every runtime's ingress, the agents that are created there. script gives each its script, by name.
func Launch(p *standin.Platform, script func(agent string) Script) *Launched {
	l := &Launched{}
	p.AllowPersonsAt(p.Ingress)
	p.Ingress.Handle("GET /health", standin.Anyone, func(*standin.Request) standin.Reply { return standin.Success("status", "ok") })
	p.Ingress.Handle("POST /api/v1/agents", standin.Person, func(r *standin.Request) standin.Reply {
		agent := Registration{Runtime: r.PathValue("runtime")}
		if broken := r.Decode(&agent, "name", "description", "transport"); broken != nil {
			return broken
		}
		if agent.Transport != "a2a" || agent.AgentSpecID == "" && agent.SystemPrompt == "" {
			return r.Violation("it needs the transport a2a, and an agentspec or a prompt")
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if slices.ContainsFunc(l.agents, func(a Registration) bool { return a.Runtime == agent.Runtime && a.Name == agent.Name }) {
			return standin.Detail(http.StatusConflict, "the agent exists")
		}
		agent.Worker = newWorker(p, A2AHybrid, script(agent.Name))
		agent.Worker.Extended.Store(true)
		l.agents = append(l.agents, agent)
		return standin.JSON(http.StatusOK, standin.Object{"id": agent.Name})
	})
	serve := func(r *standin.Request) standin.Reply {
		_, running := p.Runtimes.Behind(r)
		for _, agent := range l.Agents() {
			if name := r.PathValue("agent"); running && agent.Runtime == r.PathValue("runtime") && (name == "" || name == agent.Name) {
				return agent.Worker
			}
		}
		return standin.Detail(http.StatusBadGateway, "nothing is behind this ingress")
	}
	p.Ingress.Handle("/api/v1/a2a/agents/{agent}/", standin.Person, serve)
	p.Ingress.Handle("POST /api/v1/a2a/terminate", standin.Person, serve)
	return l
}

// Agents is every agent that was created, oldest first.
func (l *Launched) Agents() []Registration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.agents)
}
