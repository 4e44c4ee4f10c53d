package notebook

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/catalog/platform/jupyter"
)

func TestAFailureInRDoesNotEndWithItsNewline(t *testing.T) {
	t.Parallel()
	raised := jupyter.Output{Type: jupyter.Error, ErrorName: "ERROR", ErrorValue: "Error: boom\n"}
	result := Result{Execution: jupyter.Execution{Status: "error", Outputs: []jupyter.Output{raised}}, FailedCell: 2}
	assert.Equal(t, "code cell 2 failed: ERROR: Error: boom", result.Failure())
}
