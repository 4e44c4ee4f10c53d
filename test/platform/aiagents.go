package platform

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"
)

// AIAgents takes approvals, notifications and feed entries.
type AIAgents struct {
	*Service

	mu            sync.Mutex
	approvals     []*Approval
	notifications []*Notification
	events        []*Event
}

// Approval is a tool call put in front of a person.
type Approval struct {
	ID          string    `json:"-"`
	User        string    `json:"-"`
	TaskID      string    `json:"task_id"`
	AgentID     string    `json:"agent_id"`
	RuntimeName string    `json:"runtime_name"`
	ToolName    string    `json:"tool_name"`
	ToolArgs    Object    `json:"tool_args"`
	ToolCallID  string    `json:"tool_call_id"`
	ExpiresAt   time.Time `json:"expires_at"`
}

// Notification is a line in the inbox of UserUID.
type Notification struct {
	UserUID  string `json:"user_uid"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	Level    string `json:"level"`
	Category string `json:"category"`
	Metadata Object `json:"metadata"`
}

// Event is an entry in an agent's feed.
type Event struct {
	Agent    string `json:"-"`
	Title    string `json:"title"`
	Kind     string `json:"kind"`
	Status   string `json:"status"`
	Payload  Object `json:"payload"`
	Metadata Object `json:"metadata"`
}

func newAIAgents(p *Platform) *AIAgents {
	a := &AIAgents{Service: p.NewService("ai-agents", "/api/ai-agents/v1")}
	a.Handle("POST /tool-approvals", Person, locked(&a.mu, a.request))
	a.Handle("POST /notifications", Person|ServiceKey, locked(&a.mu, a.notify))
	a.Handle("POST /agents/{id}/events", Person, locked(&a.mu, a.addEvent))
	return a
}

func (a *AIAgents) request(r *Request) Reply {
	approval := &Approval{ID: "approval-" + rand.Text(), User: r.User}
	if broken := r.Decode(approval, "task_id", "agent_id", "tool_name", "tool_args", "expires_at"); broken != nil {
		return broken
	}
	if at := slices.IndexFunc(a.approvals, func(made *Approval) bool { return made.TaskID == approval.TaskID }); at >= 0 {
		approval = a.approvals[at]
	} else {
		a.approvals = append(a.approvals, approval)
	}
	return Success("data", Object{"id": approval.ID, "status": "pending"})
}

func (a *AIAgents) notify(r *Request) Reply {
	var notification Notification
	if broken := r.Decode(&notification, "title", "level", "category"); broken != nil {
		return broken
	}
	notification.UserUID = cmp.Or(r.User, notification.UserUID)
	if notification.UserUID == "" || !slices.Contains([]string{"info", "success", "warning", "error"}, notification.Level) {
		return r.Violation("it needs a person and a known level")
	}
	a.notifications = append(a.notifications, &notification)
	return JSON(http.StatusCreated, Object{"success": true})
}

func (a *AIAgents) addEvent(r *Request) Reply {
	event := &Event{Agent: r.PathValue("id")}
	if broken := r.Decode(event, "title", "kind", "status", "payload", "metadata"); broken != nil {
		return broken
	}
	a.events = append(a.events, event)
	return JSON(http.StatusCreated, Object{"success": true})
}

// Approvals is every approval made, oldest first.
func (a *AIAgents) Approvals() []Approval {
	a.mu.Lock()
	defer a.mu.Unlock()
	return copies(a.approvals)
}

// Notifications is every notification sent, oldest first.
func (a *AIAgents) Notifications() []Notification {
	a.mu.Lock()
	defer a.mu.Unlock()
	return copies(a.notifications)
}

// Events is every feed entry made, oldest first.
func (a *AIAgents) Events() []Event {
	a.mu.Lock()
	defer a.mu.Unlock()
	return copies(a.events)
}
