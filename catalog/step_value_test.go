package catalog_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
)

func TestAHandleTellsAStepThatGaveNothingFromOneThatDoesNotExist(t *testing.T) {
	t.Parallel()
	counted, skipped := catalog.StepValue[int]{Step: "count"}, catalog.StepValue[int]{Step: "skip"}
	run := func(context.Context, *catalog.Call, struct{}) (catalog.Answer, error) { return catalog.Done(nil) }
	call := catalog.Workflow[struct{}]{
		Name: "Counting", Queue: "q", Steps: []catalog.Step[struct{}]{{Name: counted.Step, Run: run}, {Name: skipped.Step, Run: run}},
	}.Entry().NewCall(catalog.Call{}, map[string]json.RawMessage{"count": []byte("3")}, nil)

	count, err := counted.Get(call)
	require.NoError(t, err)
	assert.Equal(t, 3, count)
	assert.True(t, counted.Answered(call))

	count, err = skipped.Get(call)
	require.NoError(t, err)
	assert.Zero(t, count)
	assert.False(t, skipped.Answered(call))

	misspelt := catalog.StepValue[int]{Step: "cuont"}
	_, err = misspelt.Get(call)
	assert.ErrorContains(t, err, `Counting has no step "cuont"`)
	assert.True(t, catalog.IsFinal(err))
	assert.Panics(t, func() { misspelt.Answered(call) })
}
