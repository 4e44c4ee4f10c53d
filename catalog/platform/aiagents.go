package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// AIAgents puts approvals, notifications and feed entries in front of people.
type AIAgents struct{ rest.Service }

// ToolApproval asks a person to allow a tool call.
type ToolApproval struct {
	TaskID      string          `json:"task_id"`
	AgentID     string          `json:"agent_id"`
	RuntimeName string          `json:"runtime_name"`
	ToolName    string          `json:"tool_name"`
	ToolArgs    json.RawMessage `json:"tool_args"`
	ToolCallID  string          `json:"tool_call_id,omitempty"`
	ExpiresAt   time.Time       `json:"expires_at"`
}

// RequestApproval returns the approval's id. A repeat for one task answers the same approval.
func (a AIAgents) RequestApproval(ctx context.Context, as rest.Auth, approval ToolApproval) (string, error) {
	var answer struct {
		identified
		Data identified `json:"data"`
	}
	err := a.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/tool-approvals", JSON: approval, As: as, Repeatable: true}, &answer)
	id := cmp.Or(answer.ID, answer.UID, answer.Data.ID, answer.Data.UID)
	if err == nil && id == "" {
		err = errors.New("ai-agents answered POST /tool-approvals with no id")
	}
	return id, err
}

// Notification is a line in a person's inbox.
type Notification struct {
	// UserUID names the person when the call is made with the service's key.
	UserUID string `json:"user_uid,omitempty"`
	Title   string `json:"title"`
	Body    string `json:"body"`
	// Level is info, success, warning or error.
	Level    string         `json:"level"`
	Category string         `json:"category"`
	Metadata map[string]any `json:"metadata,omitempty"`
}

// Notify sends a notification. It is not safe to repeat.
func (a AIAgents) Notify(ctx context.Context, as rest.Auth, notification Notification) error {
	return a.Do(ctx, rest.Request{Method: http.MethodPost, Path: "/notifications", JSON: notification, As: as}, nil)
}

// Event is an entry in an agent's feed.
type Event struct {
	Title    string         `json:"title"`
	Kind     string         `json:"kind"`
	Status   string         `json:"status"`
	Payload  map[string]any `json:"payload"`
	Metadata map[string]any `json:"metadata"`
}

// AddEvent adds to an agent's feed. It needs a person's credential, and is not safe to repeat.
func (a AIAgents) AddEvent(ctx context.Context, as rest.Auth, agentID string, event Event) error {
	return a.Do(ctx, rest.Request{Method: http.MethodPost, Path: rest.Path("/agents/%s/events", agentID), JSON: event, As: as}, nil)
}
