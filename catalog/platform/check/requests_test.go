package check_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/check"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
)

// try returns the findings about the workflows that have requests, and the names file that they need.
func try(t *testing.T, captured string) (findings, needed string) {
	built, err := workflows.New(workflows.Settings{Platform: platform.Settings{Projection: platform.ProjectionNone}}, nil)
	require.NoError(t, err)
	defer built.Close()
	requests, err := check.ReadRequests(strings.NewReader(captured))
	require.NoError(t, err)
	all, file := check.TryRequests(built.Entries, built.Names, requests)
	for _, finding := range all {
		if finding.Verdict != check.Unset {
			findings += fmt.Sprintln(finding.Verdict, finding.Detail)
		}
	}
	printed, err := json.Marshal(file)
	require.NoError(t, err)
	return findings, string(printed)
}

func TestACapturedRequestThatTheServerWouldRefuseOrCutIsAMismatch(t *testing.T) {
	t.Parallel()
	for fields, says := range map[string]string{
		`"args": {"environment": "gpu-env"}`:               `MISMATCH 1 have the field "args", which is not read`,
		`"arguments": {"tool": "x"}, "user_uid": "u"`:      `MISMATCH 1 have the field "user_uid", which is not read`,
		`"name": "expiry", "data": {"reason": "done"}`:     `MISMATCH 1 have the field "data", which is not read`,
		`"name": "expiry", "arguments": {"reason": "x"}`:   `MISMATCH 1 have the field "arguments", which is not read`,
		`"queue": "sandboxes"`:                             `MISMATCH 1 would be refused: queue "sandboxes" is not one of`,
		`" Queue": " Notebook", "again": false, "x": null`: `ok 1 starts`,
		`"queue": "", "arguments": {}`:                     `ok 1 starts`,
	} {
		findings, _ := try(t, `{"workflow": "SandboxWorkflow", "task_uid": "a", `+fields+`}`)
		assert.Contains(t, findings, says, fields)
	}
}

func TestARenameIsProposedForAnotherSpellingOfAnAlias(t *testing.T) {
	t.Parallel()
	_, needed := try(t, `{"workflow": "SandboxWorkflow", "arguments": {"snapshot_id": "s", "podName": "p", "environmentName": "e"}}`)
	assert.JSONEq(t, `{"SandboxWorkflow": {"arguments": {"snapshot_id": "from", "podname": "runtime_name", "environmentname": "environment.name"}}}`, needed)
}

func TestNoRenameIsProposedToAnObjectThatTheRequestAlreadyFills(t *testing.T) {
	t.Parallel()
	findings, needed := try(t, `{"workflow": "SandboxWorkflow", "arguments": {"environment": "gpu-env", "environment_uid": "01J"}}`)
	assert.JSONEq(t, `{"SandboxWorkflow": {"arguments": {"environment_uid": "?"}}}`, needed)
	assert.NotContains(t, findings, "would be refused")
}
