package a2a

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

var spellings = []string{
	`{"kind":"status-update","taskId":"t","status":{"state":"input-required","message":{"parts":[{"kind":"text","text":"Which?"}]}}}`,
	`{"statusUpdate":{"taskId":"t","status":{"state":"input-required","message":{"parts":[{"text":"Which?"}]}}}}`,
	`{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_INPUT_REQUIRED","message":{"parts":[{"text":"Which?"}]}}}}`,
}

func TestEverySpellingReadsAlike(t *testing.T) {
	t.Parallel()
	for _, spelling := range spellings {
		update, err := readObject([]byte(spelling))
		require.NoError(t, err)
		assert.Equal(t, object{TaskID: "t", Status: &status{State: inputRequired, Message: message{Parts: parts{{Text: "Which?"}}}}}, update)
	}
}

func TestAnArtifactsPartsBecomeOneBody(t *testing.T) {
	t.Parallel()
	const notebook = `{"nbformat":4,"cells":[]}`
	for given, want := range map[string]worker.Output{
		`{"text":"4"},{"text":"2"},{"data":{"n":1}},{"url":"https://files.example/a"}`: {Type: execution.FileArtifact, MediaType: "text/plain", Body: "42\n{\"n\":1}\nhttps://files.example/a"},
		`{"kind":"file","file":{"bytes":"YSxi","mimeType":"text/csv"}}`:                {Type: execution.FileArtifact, MediaType: "text/csv", Body: "a,b"},
		`{"text":"Here:"},{"data":` + notebook + `}`:                                   {Type: execution.NotebookArtifact, MediaType: "application/x-ipynb+json", Body: notebook},
	} {
		update, err := readObject([]byte(`{"artifactUpdate":{"artifact":{"artifactId":"a","name":"rows","parts":[` + given + `]}}}`))
		require.NoError(t, err)
		want.ID, want.Name = "a", "rows"
		assert.Equal(t, want, update.Artifact.output())
	}
}

func FuzzAnswersAreReadOrRefused(f *testing.F) {
	for _, spelling := range append(spellings, `{"artifact":{"parts":[{},{"raw":"/w=="}]}}`, `null`) {
		f.Add([]byte(`{"result":` + spelling + `}`))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if update, err := readAnswer(content); err == nil && update.Artifact != nil {
			assert.NotEmpty(t, update.Artifact.output().MediaType)
		}
	})
}

func FuzzACardsRoutesStayOnTheEndpointsOrigin(f *testing.F) {
	for _, seed := range []string{"/pause", "//other.example/pause", "https://other.example/", `/\other.example`, "/../..//other.example", "pause"} {
		f.Add(seed)
	}
	adapter := New(&worker.Link{Endpoint: &url.URL{Scheme: "https", Host: "agent.example", Path: "/a"}})
	f.Fuzz(func(t *testing.T, path string) {
		if route := adapter.route(path); route != nil {
			assert.Equal(t, "https://agent.example", route.Scheme+"://"+route.Host)
			assert.Equal(t, byte('/'), path[0])
		}
	})
}
