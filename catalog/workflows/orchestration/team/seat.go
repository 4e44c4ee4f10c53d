package team

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Seat is a place in a team.
type Seat struct {
	Team Team
	// Member is nil for the supervisor's seat.
	Member *Member
}

// IsSeat reports whether an agent id has the form team:<team>/<seat>.
func IsSeat(agentID string) bool { return strings.HasPrefix(agentID, seatPrefix) }

// SeatID returns the agent id of a member's seat.
func (t Team) SeatID(member Member) string { return seatPrefix + t.ID + "/" + member.ID }

// Seat finds the seat that an agent id names.
func (c Catalog) Seat(agentID string) (Seat, error) {
	teamID, name, _ := strings.Cut(strings.TrimPrefix(agentID, seatPrefix), "/")
	team, ok := c[teamID]
	if !ok {
		return Seat{}, fmt.Errorf("no file defines team %q", teamID)
	}
	if name == supervisorSeat {
		return Seat{Team: team}, nil
	}
	i := slices.IndexFunc(team.Members, func(m Member) bool { return m.ID == name })
	if i < 0 {
		return Seat{}, fmt.Errorf("team %q has no member %q", teamID, name)
	}
	return Seat{Team: team, Member: &team.Members[i]}, nil
}

// Registration is the part of a request to create an agent on a runtime that says what the agent is.
type Registration struct {
	AgentSpecID  string      `json:"agent_spec_id,omitempty"`
	SystemPrompt string      `json:"system_prompt,omitempty"`
	Model        string      `json:"model,omitempty"`
	Tools        []string    `json:"tools,omitempty"`
	MCPServers   []mcpServer `json:"selected_mcp_servers,omitempty"`
	Subagents    *subagents  `json:"subagents,omitempty"`
	// Routing is for the delegation to carry when there is no prompt of ours to append it to.
	Routing string `json:"-"`
}

type mcpServer struct {
	ID     string `json:"id"`
	Origin string `json:"origin"`
}

type subagents struct {
	Subagents             []subagent `json:"subagents"`
	IncludeGeneralPurpose bool       `json:"include_general_purpose"`
}

type subagent struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Ref         string   `json:"ref"`
	A2A         struct{} `json:"a2a"`
}

// SpecID returns an agentspec reference without its version.
func SpecID(ref string) string {
	id, _, _ := strings.Cut(ref, ":")
	return id
}

// Registration describes the seat's agent: by the agentspec it references, or else by a prompt.
func (s Seat) Registration() Registration {
	team := cmp.Or(s.Team.Name, s.Team.ID)
	if m := s.Member; m != nil {
		agent := describe(m.Ref, m.Model, fmt.Sprintf("You are %s, the %s in the team %s.\n\n%s", cmp.Or(m.Name, m.ID), m.Capability(), team, m.Goal))
		agent.Tools = m.Tools
		if m.MCPServer != "" {
			agent.MCPServers = []mcpServer{{ID: m.MCPServer, Origin: "catalog"}}
		}
		return agent
	}
	lead := s.Team.Supervisor
	agent := describe(lead.Ref, lead.Model, cmp.Or(lead.Instructions,
		fmt.Sprintf("You are %s, the supervisor of the team %s.\n\n%s", cmp.Or(lead.Name, supervisorSeat), team, lead.Goal)))
	if s.Team.Mode != Supervised {
		return agent
	}
	agent.Subagents = &subagents{Subagents: []subagent{}}
	for _, m := range s.Team.Members {
		agent.Subagents.Subagents = append(agent.Subagents.Subagents,
			subagent{Name: cmp.Or(m.Name, m.ID), Description: cmp.Or(m.Goal, m.Capability()), Ref: s.Team.SeatID(m)})
	}
	if agent.AgentSpecID != "" {
		agent.Routing = s.Team.RoutingInstructions // a system_prompt would replace the agentspec's own
	} else {
		agent.SystemPrompt = strings.TrimSpace(agent.SystemPrompt + "\n\n" + s.Team.RoutingInstructions)
	}
	return agent
}

func describe(ref, model, prompt string) Registration {
	if ref != "" {
		return Registration{AgentSpecID: SpecID(ref), Model: model}
	}
	return Registration{SystemPrompt: strings.TrimSpace(prompt), Model: model}
}
