package recovery

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/engine/store"
)

func TestAWorkerExecutesOneSuspectAtATime(t *testing.T) {
	var q Quarantine
	suspect := &store.Row{Detail: store.Detail{Crashes: suspectCrashes}}
	admits := func(run *store.Row) bool { _, ok := q.Enter(run); return ok }

	leave, ok := q.Enter(suspect)
	require.True(t, ok)
	assert.False(t, admits(suspect))
	assert.True(t, admits(&store.Row{}))
	leave()
	assert.True(t, admits(suspect))
	leave()
	assert.False(t, admits(suspect), "leaving twice frees no other suspect's place")
}
