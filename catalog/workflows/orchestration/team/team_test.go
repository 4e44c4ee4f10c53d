package team

import (
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(t *testing.T, definition string) Catalog {
	t.Helper()
	catalog, err := Load(fstest.MapFS{"crew.YAML": {Data: []byte(definition)}, "README.md": {Data: []byte("not: [a team")}})
	require.NoError(t, err)
	return catalog
}

func TestMembersAreGroupedByModeAndDependencies(t *testing.T) {
	t.Parallel()
	const members = "\nagents: [{id: c, depends_on: [a, b]}, {id: a}, {id: b}]"
	for mode, want := range map[string][]string{"sequential": {"a", "b", "c"}, "' Parallel'": {"ab", "c"}, "supervisor": nil} {
		groups, err := load(t, "id: crew\nexecution_mode: "+mode+members)["crew"].Groups()
		require.NoError(t, err)
		var got []string
		for _, group := range groups {
			ids := ""
			for _, member := range group {
				ids += member.ID
			}
			got = append(got, ids)
		}
		assert.Equal(t, want, got, mode)
	}
}

func TestATeamThatCannotBeOrderedSaysWhy(t *testing.T) {
	t.Parallel()
	for definition, want := range map[string]string{
		"agents: [{id: a, depends_on: [b]}, {id: b, depends_on: [a]}]": "cycle",
		"agents: [{id: a, depends_on: [ghost]}]":                       `"ghost"`,
		"agents: [{id: a}, {id: a}]":                                   "distinct id",
		"execution_mode: swarm":                                        `"swarm"`,
	} {
		_, err := load(t, "id: crew\n"+definition)["crew"].Groups()
		assert.ErrorContains(t, err, want)
	}
}

func TestABadFileIsNamed(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{"id: crew": "also defines", "name: x": "no id", "id: [": "yaml"} {
		_, err := Load(fstest.MapFS{"a.yaml": {Data: []byte("id: crew")}, "b.yml": {Data: []byte(content)}})
		assert.ErrorContains(t, err, "b.yml")
		assert.ErrorContains(t, err, want)
	}
}

func TestSeatsAreRegisteredByAgentspecOrFromTheirFields(t *testing.T) {
	t.Parallel()
	catalog := load(t, `
id: crew
name: Crew
execution_mode: supervisor
routing_instructions: Ask Ana first.
supervisor: {name: Lead, goal: Decide., model: big}
agents:
  - {id: ana, name: Ana, role: analyst, goal: Count., tools: [sum], mcp_server: files}
  - {id: rev, ref: "reviewer:0.0.1"}`)
	for seat, want := range map[string]string{
		"ana": `{"system_prompt":"You are Ana, the analyst in the team Crew.\n\nCount.","tools":["sum"],"selected_mcp_servers":[{"id":"files","origin":"catalog"}]}`,
		"rev": `{"agent_spec_id":"reviewer"}`,
		"supervisor": `{"system_prompt":"You are Lead, the supervisor of the team Crew.\n\nDecide.\n\nAsk Ana first.","model":"big",
			"subagents":{"include_general_purpose":false,"subagents":[
				{"name":"Ana","description":"Count.","ref":"team:crew/ana","a2a":{}},{"name":"rev","description":"rev","ref":"team:crew/rev","a2a":{}}]}}`,
	} {
		found, err := catalog.Seat("team:crew/" + seat)
		require.NoError(t, err)
		encoded, err := json.Marshal(found.Registration())
		require.NoError(t, err)
		assert.JSONEq(t, want, string(encoded))
	}
	_, err := catalog.Seat("team:crew/nobody")
	assert.ErrorContains(t, err, `no member "nobody"`)
}
