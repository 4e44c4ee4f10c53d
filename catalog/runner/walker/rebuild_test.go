package walker_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/runner/walker"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

func entryOf(names string) *catalog.Entry {
	workflow := catalog.Workflow[struct{}]{Name: "Scripted", Queue: "q"}
	for name := range strings.FieldsSeq(names) {
		workflow.Steps = append(workflow.Steps, catalog.Step[struct{}]{
			Name: name, Run: func(context.Context, *catalog.Call, struct{}) (catalog.Answer, error) { return catalog.Done(nil) },
		})
	}
	return workflow.Entry()
}

func TestARebuildGivesValuesToTheStepsThatThisBuildHas(t *testing.T) {
	t.Parallel()
	for steps, want := range map[string]struct{ results, unplaced string }{
		"a b wait end":     {`{"a":1,"b":2}`, ""},
		"b a wait end":     {`{"a":1,"b":2}`, ""},
		"a new b wait end": {`{"a":1,"b":2}`, ""},
		"a B wait end":     {`{"B":2,"a":1}`, ""},
		"A B wait end":     {`{"A":1,"B":2}`, ""},
		"a wait end":       {`{"a":1}`, "b"},
		"a B C wait end":   {`{"a":1}`, "b"},
		"a b end":          {`{"a":1,"b":2}`, "wait"},
	} {
		state := &walker.State{Passed: []string{"a"}, Results: map[string]json.RawMessage{"a": []byte("1")}}
		unplaced := walker.RebuildCancelled(entryOf(steps), state, []walker.Recorded{
			{Step: "b", Reply: stepcall.Reply{Failure: catalog.Failure("FLAKY", "not yet"), Retryable: true}},
			{Step: "b", Reply: stepcall.Reply{Value: []byte("2")}},
			{Step: "wait", Reply: awaiting("child")},
			{Step: walker.ProjectWaiting},
		}, durabletype.ErrCancelled)
		results, _ := json.Marshal(state.Results)
		assert.JSONEq(t, want.results, string(results), steps)
		assert.Equal(t, want.unplaced, strings.Join(unplaced, " "), steps)
		assert.NotContains(t, state.Passed, "end", steps)
		assert.Equal(t, durabletype.Cancelled, state.Outcome.Status, steps)
	}
}
