package execution

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLifecycleAcceptsExactlyTheCanonicalMoves(t *testing.T) {
	t.Parallel()
	stops := " fail>failed cancel>cancelled terminate>terminated"
	table := map[State]string{
		Created:   "assign>assigned" + stops,
		Assigned:  "start>running retry>retrying" + stops,
		Running:   "wait>waiting pause>paused retry>retrying complete>completed" + stops,
		Waiting:   "resume>running retry>retrying" + stops,
		Paused:    "resume>running" + stops,
		Retrying:  "start>running" + stops,
		Completed: "", Failed: "", Cancelled: "", Terminated: "", "unheard-of": "",
	}
	for state, want := range table {
		var got []string
		for _, move := range []Move{Assign, Start, Wait, Pause, Resume, Retry, Complete, Fail, Cancel, Terminate} {
			if next, ok := state.After(move); ok {
				got = append(got, string(move)+">"+string(next))
			}
		}
		assert.ElementsMatch(t, strings.Fields(want), got, state)
		if state.Terminal() {
			next, _ := Running.After(state.Ending())
			assert.Equal(t, state, next)
		}
	}
}

func TestRecordsHaveExactlyTheCanonicalFields(t *testing.T) {
	t.Parallel()
	for fields, record := range map[string]any{
		"executionId parentExecutionId rootExecutionId depth status statusMessage agent objective context policy recovery trace currentAttemptId attemptCount createdAt updatedAt error":                                            Execution{},
		"attemptId executionId number agentId protocol sessionId protocolTaskId resumedFrom state startedAt endedAt leaseExpiresAt error usage":                                                                                     Attempt{},
		"eventId type sequence emittedAt rootExecutionId executionId parentExecutionId attemptId agentId sessionId protocol traceparent state previousState lifecycleEvent acknowledgement artifact error approvalUid message data": Event{},
		"kind executionId attemptId command idempotencyKey acknowledgedAt checkpointId detail":                                                                                                                                      Acknowledgement{},
		"artifactId type name reference mediaType sizeBytes status committedBy supersededBy provenance summary":                                                                                                                     Artifact{},
		"executionId attemptId agentId producedAt sourceReferences contentHash traceId":                                                                                                                                             Provenance{},
		"inputTokens outputTokens cost currency wallClockSeconds credits executions":                                                                                                                                                Budget{},
		"deadline budget permissions dataClassification limits approvalRequired":                                                                                                                                                    Policy{},
		"uri access required materialization sharing description":                                                                                                                                                                   Reference{},
		"code message retryable source details": Error{},
	} {
		encoded, err := json.Marshal(record)
		require.NoError(t, err)
		var object map[string]any
		require.NoError(t, json.Unmarshal(encoded, &object))
		assert.ElementsMatch(t, strings.Fields(fields), slices.Collect(maps.Keys(object)))
	}
}

func TestAbsentFieldsGetDefaultsAndNullsAreWrittenOut(t *testing.T) {
	t.Parallel()
	var e Execution
	require.NoError(t, json.Unmarshal([]byte(`{"executionId":"exec_1","parentExecutionId":null,"createdAt":"2027-01-02T10:00:00+01:00",
		"policy":{"permissions":{"tools":[]}},"recovery":{"retryPolicy":{"maxRetries":0}},
		"context":{"references":[{"uri":"datalayer:notebook/n@1"}]}}`), &e))
	assert.Equal(t, RetryPolicy{MaxRetries: 0, InitialBackoffSeconds: 1, BackoffMultiplier: 2, MaxBackoffSeconds: 60}, e.Recovery.RetryPolicy)
	assert.Equal(t, NewReference("datalayer:notebook/n@1"), e.Context.References[0])
	assert.True(t, e.IsRoot())

	encoded, err := json.Marshal(e)
	require.NoError(t, err)
	for _, part := range []string{`"parentExecutionId":null`, `"acceptanceCriteria":[]`, `"tools":[],"agents":null`, `"maxDepth":3`} {
		assert.Contains(t, string(encoded), part)
	}
}

func TestBackoffGrowsToItsCapAndNeverOverflows(t *testing.T) {
	t.Parallel()
	policy := Default().Recovery.RetryPolicy
	for lost, want := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 7: time.Minute, 5000: time.Minute} {
		assert.Equal(t, want, policy.Backoff(lost))
	}
	assert.Zero(t, RetryPolicy{BackoffMultiplier: 2, MaxBackoffSeconds: 60}.Backoff(5000))
	assert.Positive(t, RetryPolicy{InitialBackoffSeconds: 1e300, BackoffMultiplier: 2, MaxBackoffSeconds: 1e300}.Backoff(2))
}

func TestOnlyRequiredReferencesRefuse(t *testing.T) {
	t.Parallel()
	reference := NewReference("datalayer:notebook/n@3")
	optional, live := reference, reference
	optional.Required, live.Materialization = false, Live
	for found, want := range map[Resolution]Code{
		{Finding: Denied}: PermissionDenied, {Finding: Missing}: ContextUnavailable, {Finding: Unavailable}: ContextUnavailable,
		{Finding: Unresolvable}: ContextUnavailable, {Finding: Resolved, Version: "4"}: Conflict,
	} {
		refusal := reference.Refusal(found)
		assert.True(t, refusal.Has(want), found)
		assert.Equal(t, found.Finding == Unavailable, refusal.Retryable)
		assert.Nil(t, optional.Refusal(found))
	}
	assert.Nil(t, reference.Refusal(Resolution{Finding: Resolved, Version: "3"}))
	assert.Nil(t, reference.Refusal(Resolution{Finding: Resolved}))
	assert.Nil(t, live.Refusal(Resolution{Finding: Resolved, Version: "4"}))
}

func FuzzURIsRoundTrip(f *testing.F) {
	for _, seed := range []string{"datalayer:file/f-1@sha256:ab", "datalayer:notebook/../x@1", "datalayer:notebook/n@1\n", "datalayer:notebook/n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if uri, ok := ParseURI(text); ok {
			assert.Equal(t, text, uri.String())
			assert.NotContains(t, uri.UID, "/")
		}
	})
}
