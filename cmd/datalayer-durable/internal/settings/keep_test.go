package settings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
)

func TestHowLongRunsAreKeptIsReadByWorkflowAndOutcome(t *testing.T) {
	t.Parallel()
	workflows := []string{"Notebook"}
	var config durable.Config
	require.NoError(t, KeepRuns(" 2D, Failed = 90 d, notebook=12h, Notebook:canceled=Forever,\n").Apply(&config, workflows))
	assert.Equal(t, 48*time.Hour, config.Retention)
	assert.Equal(t, []durable.RetentionRule{
		{Status: durable.Failed, Keep: 90 * 24 * time.Hour}, {Workflow: "Notebook", Keep: 12 * time.Hour},
		{Workflow: "Notebook", Status: durable.Cancelled, Keep: durable.Forever},
	}, config.RetentionRules)
	for _, bad := range []KeepRuns{"30", "0d", "Notebok=forever", "running=7d", "failed:completed=7d", "1d,2d", "failed=", "failed=1d,failed=2d"} {
		assert.ErrorContains(t, bad.Apply(&durable.Config{}, workflows), keepVariable, bad)
	}
}
