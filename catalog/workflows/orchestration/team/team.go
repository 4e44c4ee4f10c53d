// Package team reads team definitions, and says in which order their members
// run and how each seat's worker is registered.
package team

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The execution modes.
const (
	Sequential = "sequential"
	Parallel   = "parallel"
	// Supervised teams place no member: the supervisor asks for the ones it wants.
	Supervised = "supervisor"
)

const (
	seatPrefix     = "team:"
	supervisorSeat = "supervisor"
)

// Team is a team's definition, in the format of Datalayer's agentspecs.
type Team struct {
	ID                  string     `yaml:"id"`
	Name                string     `yaml:"name"`
	Mode                string     `yaml:"execution_mode"`
	RoutingInstructions string     `yaml:"routing_instructions"`
	Supervisor          Supervisor `yaml:"supervisor"`
	Members             []Member   `yaml:"agents"`
}

// Supervisor is the agent that answers for a team.
type Supervisor struct {
	Name         string `yaml:"name"`
	Model        string `yaml:"model"`
	Ref          string `yaml:"ref"`
	Goal         string `yaml:"goal"`
	Instructions string `yaml:"instructions"`
}

// Member is one of a team's agents.
type Member struct {
	ID        string   `yaml:"id"`
	Name      string   `yaml:"name"`
	Role      string   `yaml:"role"`
	Goal      string   `yaml:"goal"`
	Ref       string   `yaml:"ref"`
	Model     string   `yaml:"model"`
	Tools     []string `yaml:"tools"`
	MCPServer string   `yaml:"mcp_server"`
	DependsOn []string `yaml:"depends_on"`
}

// Catalog holds teams by id.
type Catalog map[string]Team

// Load reads the .yaml, .yml and .json files of a folder, each holding one team.
func Load(folder fs.FS) (Catalog, error) {
	entries, err := fs.ReadDir(folder, ".")
	if err != nil {
		return nil, err
	}
	catalog := Catalog{}
	for _, entry := range entries {
		if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(entry.Name()))) {
			continue
		}
		team, err := read(folder, entry.Name())
		if _, taken := catalog[team.ID]; err == nil && taken {
			err = fmt.Errorf("another file also defines team %q", team.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		catalog[team.ID] = team
	}
	return catalog, nil
}

func read(folder fs.FS, name string) (Team, error) {
	var team Team
	content, err := fs.ReadFile(folder, name)
	if err != nil {
		return team, err
	}
	if err := yaml.Unmarshal(content, &team); err != nil {
		return team, err
	}
	if team.ID == "" {
		return team, errors.New("the team has no id")
	}
	team.Mode = cmp.Or(strings.ToLower(strings.TrimSpace(team.Mode)), Sequential)
	return team, nil
}

// Groups returns the members that the service places, in groups that each start
// when the one before has ended.
func (t Team) Groups() ([][]Member, error) {
	if t.Mode == Supervised {
		return nil, nil
	}
	if t.Mode != Sequential && t.Mode != Parallel {
		return nil, fmt.Errorf("team %q has the unknown execution_mode %q", t.ID, t.Mode)
	}
	ended := map[string]bool{}
	for _, member := range t.Members {
		if _, twice := ended[member.ID]; twice || member.ID == "" || member.ID == supervisorSeat {
			return nil, fmt.Errorf("team %q needs a distinct id for member %q", t.ID, member.ID)
		}
		ended[member.ID] = false
	}
	for _, member := range t.Members {
		for _, id := range member.DependsOn {
			if _, known := ended[id]; !known {
				return nil, fmt.Errorf("member %q depends on %q, who is not in team %q", member.ID, id, t.ID)
			}
		}
	}
	var groups [][]Member
	for left := slices.Clone(t.Members); len(left) > 0; {
		var group []Member
		for _, member := range left {
			blocked := slices.ContainsFunc(member.DependsOn, func(id string) bool { return !ended[id] })
			if !blocked && (t.Mode == Parallel || group == nil) {
				group = append(group, member)
			}
		}
		if group == nil {
			return nil, fmt.Errorf("member %q of team %q waits on a cycle of dependencies", left[0].ID, t.ID)
		}
		for _, member := range group {
			ended[member.ID] = true
		}
		groups = append(groups, group)
		left = slices.DeleteFunc(left, func(member Member) bool { return ended[member.ID] })
	}
	return groups, nil
}

// Answer is what a member produced.
type Answer struct {
	Member Member
	Text   string
}

// Briefing puts members' answers under a lead-in line. It is empty if there are none.
func Briefing(leadIn string, answers []Answer) string {
	if len(answers) == 0 {
		return ""
	}
	sections := []string{leadIn}
	for _, answer := range answers {
		m := answer.Member
		sections = append(sections, fmt.Sprintf("### %s (%s)", cmp.Or(m.Name, m.ID), m.Capability()), cmp.Or(strings.TrimSpace(answer.Text), "(no answer)"))
	}
	return strings.Join(sections, "\n\n")
}

// Capability is the member's role, or else its id.
func (m Member) Capability() string { return cmp.Or(m.Role, m.ID) }
