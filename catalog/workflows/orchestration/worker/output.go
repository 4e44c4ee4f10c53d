package worker

import (
	"encoding/json"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
)

// Output is something a worker produced.
type Output struct {
	// ID is empty if the worker gave none.
	ID        string
	Name      string
	Type      execution.ArtifactType
	MediaType string
	Body      string
}

// Answer returns the output for the text that a worker answered with.
func Answer(text string) Output {
	answer := Output{Name: "answer", Type: execution.FileArtifact, MediaType: "text/plain", Body: text}
	if IsJSON(text) {
		answer.Type, answer.MediaType = execution.JSONArtifact, "application/json"
	}
	return answer
}

// IsJSON reports whether text is a JSON object or array.
func IsJSON(text string) bool {
	text = strings.TrimSpace(text)
	return (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && json.Valid([]byte(text))
}

// IsNotebook reports whether text is an nbformat document.
func IsNotebook(text string) bool {
	var notebook struct {
		Format json.RawMessage   `json:"nbformat"`
		Cells  []json.RawMessage `json:"cells"`
	}
	return json.Unmarshal([]byte(text), &notebook) == nil && notebook.Format != nil && notebook.Cells != nil
}

// Summary returns text cut to 200 characters, with an ellipsis if any were cut.
func Summary(text string) string {
	count := 0
	for offset := range text {
		if count == 200 {
			return text[:offset] + "…"
		}
		count++
	}
	return text
}

// TooLarge is the ending of work whose output is past MaxMessageBytes.
func TooLarge(protocol execution.Protocol) Ending {
	return Failure(execution.Errorf(execution.Internal, "The worker's output is over the limit of %d MiB.", MaxMessageBytes>>20).From(Source(protocol)))
}
