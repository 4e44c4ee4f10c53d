package environments

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAVersionMovesOnlyForwardsAndOnlyLegally(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		from, goal versionState
		path       string
	}{
		{stateDraft, stateResolving, "resolving"},
		{stateResolving, stateBuilding, "resolved building"},
		{stateBuilding, stateResolving, ""},
		{stateBuilding, stateReady, "validating ready"},
		{stateBuilding, statePartiallyReady, "validating partially_ready"},
		{stateResolving, stateFailed, "failed"},
		{stateResolved, stateFailed, "building failed"},
		{stateValidating, stateFailed, "failed"},
		{statePartiallyReady, stateReady, "ready"},
		{statePartiallyReady, stateFailed, ""},
		{statePartiallyReady, stateBuilding, ""},
		{stateReady, statePartiallyReady, ""},
		{stateFailed, stateBuilding, ""},
		{"deprecated", stateReady, ""},
	} {
		var path []string
		for state, ok := nextState(c.from, c.goal); ok; state, ok = nextState(state, c.goal) {
			path = append(path, string(state))
		}
		assert.Equal(t, c.path, strings.Join(path, " "), "from %s towards %s", c.from, c.goal)
	}
}

func TestTheBuildsDecideTheVersion(t *testing.T) {
	t.Parallel()
	variants := variantSet{Required: []string{"datalayer"}, Optional: []string{"e2b"}}
	for builds, want := range map[string]versionState{
		"datalayer//succeeded e2b//succeeded":                   stateReady,
		"datalayer//succeeded e2b//failed":                      statePartiallyReady,
		"datalayer//succeeded":                                  statePartiallyReady,
		"datalayer//succeeded e2b//queued":                      "",
		"e2b//succeeded":                                        "",
		"datalayer//cancelled e2b//running":                     stateFailed,
		"datalayer//failed datalayer//running e2b//succeeded":   "",
		"datalayer//failed datalayer//succeeded e2b//succeeded": stateReady,
		"datalayer//succeeded e2b/eu/succeeded e2b/us/failed":   statePartiallyReady,
	} {
		var records []build
		for record := range strings.FieldsSeq(builds) {
			parts := strings.Split(record, "/")
			records = append(records, build{Variant: parts[0], Region: parts[1], Status: parts[2]})
		}
		outcome, _, decided := outcomeOf(variants, records)
		if !decided {
			outcome = ""
		}
		assert.Equal(t, want, outcome, builds)
	}
}

func TestTheCacheKeyFollowsTheMeaningOfTheSpecification(t *testing.T) {
	t.Parallel()
	key := func(document, variant string) string {
		return version{Environment: json.RawMessage(document)}.cacheKey(build{Variant: variant})
	}
	first := key(`{"metadata":{"name":"a"},"spec":{"env":{"A":"1","B":"2"}}}`, "e2b")
	assert.Equal(t, first, key(`{"spec": {"env": {"B": "2", "A": "1"}}, "metadata": {"name": "b"}}`, "e2b"))
	assert.NotEqual(t, first, key(`{"spec":{"env":{"A":"1","B":"3"}}}`, "e2b"))
	assert.NotEqual(t, first, key(`{"spec":{"env":{"A":"1","B":"2"}}}`, "modal"))
}
