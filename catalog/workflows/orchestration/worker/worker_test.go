package worker

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

func TestOnlyNetworkEndpointsAreAccepted(t *testing.T) {
	t.Parallel()
	for endpoint, want := range map[string]execution.Code{
		"stdio:agent": execution.UnsupportedOperation, " STDIO://agent": execution.UnsupportedOperation,
		"file:///agent": execution.InvalidCommand, "agent.example:8000": execution.InvalidCommand, "": execution.InvalidCommand,
	} {
		_, refusal := ParseEndpoint(execution.ACP, endpoint)
		assert.True(t, refusal.Has(want), endpoint)
	}
	address, refusal := ParseEndpoint(execution.ACP, " WSS://agent.example\n")
	require.Nil(t, refusal)
	assert.Equal(t, "wss://agent.example/", address.String())
	_, refusal = ParseEndpoint(execution.A2A, "ws://agent.example")
	assert.True(t, refusal.Has(execution.InvalidCommand))
	_, refusal = ParseEndpoint("datalayer", "https://agent.example")
	assert.True(t, refusal.Has(execution.UnsupportedOperation))
}

func TestADelegationTellsAPlainWorkerLess(t *testing.T) {
	t.Parallel()
	e := execution.Default()
	e.ID, e.RootID, e.ParentID, e.Depth = "child", "root", "root", 1
	e.Policy.Budget.Cost, e.Policy.Budget.Credits = new(0.5), new(9.0)
	e.Objective = execution.Objective{Goal: "Count.", Instructions: "Be brief.", AcceptanceCriteria: []string{"A number."}}
	e.Context.References = []execution.Reference{execution.NewReference("datalayer:notebook/n@1")}
	d := Delegation{Execution: e, Attempt: execution.Attempt{ResumedFrom: "c1"}, AccountUID: "account", Credential: "token"}

	assert.Equal(t, "This work was paused and is now resumed. Continue from where you stopped; do not start over.\n\nCount.\n\n"+
		"Instructions:\nBe brief.\n\nAcceptance criteria:\n- A number.\n\nContext references:\n- datalayer:notebook/n@1 (read-only, required)", d.Prompt())
	const shared = `{"datalayer":{"budget":{"cost":0.5,"currency":"USD"},"credential":"token"`
	for extended, want := range map[bool]string{false: shared + `}}`, true: shared + `,"checkpoint":{"checkpointId":"c1"},
		"execution":{"executionId":"child","rootExecutionId":"root","parentExecutionId":"root","depth":1,"accountUid":"account"}}}`} {
		encoded, err := json.Marshal(d.Metadata(extended))
		require.NoError(t, err)
		assert.JSONEq(t, want, string(encoded))
	}
}

func TestOnlyAnExtendedWorkersCancelCanBeAPause(t *testing.T) {
	t.Parallel()
	report := ReadReport([]byte(`{"datalayer":{"error":"of the wrong type","paused":{"checkpointId":"c1"},"usage":{"cost":1}}}`))
	plain := report.Refine(Ending{Move: execution.Cancel}, Describe(execution.A2A, false, nil))
	extended := report.Refine(Ending{Move: execution.Cancel}, Describe(execution.A2A, true, nil))
	assert.Equal(t, execution.Cancel, plain.Move)
	assert.Equal(t, execution.Pause, extended.Move)
	assert.Equal(t, "c1", extended.CheckpointID)
	assert.Equal(t, &execution.Usage{Cost: new(1.0), Currency: "USD"}, plain.Usage)
}

func TestPermissionFallsBackOnTheLastingOption(t *testing.T) {
	t.Parallel()
	var request PermissionRequest
	require.NoError(t, json.Unmarshal([]byte(`{"options":[{"optionId":"forever","kind":"allow_always"}]}`), &request))
	assert.Equal(t, "forever", request.Option(true))
	assert.Empty(t, request.Option(false))
}

func TestAnswersAreTypedAndSummarised(t *testing.T) {
	t.Parallel()
	assert.Equal(t, execution.JSONArtifact, Answer(" [1]\n").Type)
	assert.Equal(t, execution.FileArtifact, Answer("42").Type)
	assert.Equal(t, strings.Repeat("é", 200), Summary(strings.Repeat("é", 200)))
	assert.Equal(t, strings.Repeat("é", 200)+"…", Summary(strings.Repeat("é", 201)))
}

func TestATokenIsRedactedInPiecesAndFromAnEarlierConnection(t *testing.T) {
	t.Parallel()
	var link Link
	link.Conceal("secret-token")
	assert.Equal(t, len("secr"), link.Pending("it is secr"))
	assert.Zero(t, link.Pending("it is done"))

	token := func(claims string) string {
		return "eyJhbGciOiJIUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2lnbmVk"
	}
	earlier, unrelated := token(`{"task_grant_uid":"g"}`), token(`{"sub":"example"}`)
	assert.Equal(t, "[redacted] "+unrelated, string(link.Redact([]byte(earlier+" "+unrelated))))
}
