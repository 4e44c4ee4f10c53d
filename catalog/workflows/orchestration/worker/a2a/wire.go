package a2a

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

// dialect is how requests are spelled. Answers are read in any spelling.
type dialect struct {
	stream, send, get, cancel string
	role                      string
	// tagged objects carry a "kind".
	tagged bool
	// version is sent as the A2A-Version header.
	version string
	// extensions is the header that activates extensions, if it is not A2A-Extensions.
	extensions string
}

var (
	v03 = dialect{stream: "message/stream", send: "message/send", get: "tasks/get", cancel: "tasks/cancel", role: "user", tagged: true, extensions: "X-A2A-Extensions"}
	// hybrid is what Datalayer's workers speak: the names of 0.3 on the objects of 1.0.
	hybrid = dialect{stream: v03.stream, send: v03.send, get: v03.get, cancel: v03.cancel, role: v03.role}
	v1     = dialect{stream: "SendStreamingMessage", send: "SendMessage", get: "GetTask", cancel: "CancelTask", role: "ROLE_USER", version: "1.0"}
)

// state is a task's state, in the spelling of 0.3.
type state string

func (s *state) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToLower(string(text)), "task_state_")
	*s = state(strings.NewReplacer("_", "-", "cancelled", "canceled").Replace(name))
	return nil
}

const (
	working       state = "working"
	inputRequired state = "input-required"
	authRequired  state = "auth-required"
	completed     state = "completed"
	canceled      state = "canceled"
	failed        state = "failed"
	rejected      state = "rejected"
)

// object is a task, a message, a status update or an artifact update. Their
// fields don't clash, and which are present tells them apart in every dialect.
type object struct {
	ID        string          `json:"id"`
	TaskID    string          `json:"taskId"`
	ContextID string          `json:"contextId"`
	Status    *status         `json:"status"`
	Artifacts []artifact      `json:"artifacts"`
	Artifact  *artifact       `json:"artifact"`
	Append    bool            `json:"append"`
	LastChunk bool            `json:"lastChunk"`
	History   []message       `json:"history"`
	Parts     parts           `json:"parts"`
	Metadata  json.RawMessage `json:"metadata"`
}

type status struct {
	State   state   `json:"state"`
	Message message `json:"message"`
}

type message struct {
	Role     string          `json:"role"`
	Parts    parts           `json:"parts"`
	Metadata json.RawMessage `json:"metadata"`
}

func (m message) fromAgent() bool { return strings.HasSuffix(strings.ToLower(m.Role), "agent") }

type artifact struct {
	ID    string `json:"artifactId"`
	Name  string `json:"name"`
	Parts parts  `json:"parts"`
}

type part struct {
	Text      string          `json:"text"`
	Data      json.RawMessage `json:"data"`
	Raw       []byte          `json:"raw"`
	URL       string          `json:"url"`
	MediaType string          `json:"mediaType"`
	// File is how 0.3 spells the three fields above.
	File struct {
		Bytes    []byte `json:"bytes"`
		URI      string `json:"uri"`
		MimeType string `json:"mimeType"`
	} `json:"file"`
}

func (p part) body() string {
	data := string(p.Data)
	if data == "null" {
		data = ""
	}
	return strings.ToValidUTF8(cmp.Or(p.Text, data, string(p.Raw), string(p.File.Bytes), p.URL, p.File.URI), "\uFFFD")
}

type parts []part

func (ps parts) text() string {
	var text strings.Builder
	for _, p := range ps {
		text.WriteString(p.Text)
	}
	return text.String()
}

// readObject reads a JSON-RPC result: 0.3 sends the object itself, and 1.0 wraps it in a key that names its kind.
func readObject(result json.RawMessage) (object, error) {
	var wrapped struct {
		object
		Task           *object `json:"task"`
		Message        *object `json:"message"`
		StatusUpdate   *object `json:"statusUpdate"`
		ArtifactUpdate *object `json:"artifactUpdate"`
	}
	if err := json.Unmarshal(result, &wrapped); err != nil {
		return object{}, err
	}
	return *cmp.Or(wrapped.Task, wrapped.Message, wrapped.StatusUpdate, wrapped.ArtifactUpdate, &wrapped.object), nil
}

// output joins the artifact's parts, unless one of them is a notebook.
func (a artifact) output() worker.Output {
	output := worker.Output{ID: a.ID, Name: cmp.Or(a.Name, "answer"), Type: execution.FileArtifact}
	var body strings.Builder
	for i, p := range a.Parts {
		text := p.body()
		if worker.IsNotebook(text) {
			body.Reset()
			body.WriteString(text)
			break
		}
		// Text parts are fragments of one text; any other part stands on a line of its own.
		if text != "" && body.Len() > 0 && (p.Text == "" || a.Parts[i-1].body() != a.Parts[i-1].Text) {
			body.WriteByte('\n')
		}
		body.WriteString(text)
		output.MediaType = cmp.Or(output.MediaType, p.MediaType, p.File.MimeType)
	}
	output.Body = body.String()
	output.MediaType = cmp.Or(output.MediaType, worker.Answer(output.Body).MediaType)
	if worker.IsNotebook(output.Body) {
		output.Type, output.MediaType = execution.NotebookArtifact, "application/x-ipynb+json"
	}
	return output
}
