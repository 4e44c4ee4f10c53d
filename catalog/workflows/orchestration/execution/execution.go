package execution

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
)

// Protocol is how a worker is spoken to.
type Protocol string

// The protocols that have an adapter.
const (
	A2A Protocol = "a2a"
	ACP Protocol = "acp"
)

// century, in seconds, keeps a conversion to a Duration from overflowing.
const century = 100 * 365 * 24 * 3600

// Execution is one durable unit of delegated work.
type Execution struct {
	ID               string    `json:"executionId"`
	ParentID         Text      `json:"parentExecutionId"`
	RootID           string    `json:"rootExecutionId"`
	Depth            int       `json:"depth"`
	Status           State     `json:"status"`
	StatusMessage    Text      `json:"statusMessage"`
	Agent            Agent     `json:"agent"`
	Objective        Objective `json:"objective"`
	Context          Manifest  `json:"context"`
	Policy           Policy    `json:"policy"`
	Recovery         Recovery  `json:"recovery"`
	Trace            Trace     `json:"trace"`
	CurrentAttemptID Text      `json:"currentAttemptId"`
	AttemptCount     int       `json:"attemptCount"`
	CreatedAt        time.Time `json:"createdAt"`
	UpdatedAt        time.Time `json:"updatedAt"`
	Error            *Error    `json:"error"`
}

// Default returns an execution that holds the canonical defaults and nothing else.
func Default() Execution {
	return Execution{
		Status: Created,
		Policy: Policy{
			Budget: Budget{Currency: DefaultCurrency},
			Limits: Limits{MaxDepth: 3, MaxChildrenPerParent: 8, MaxExecutionsPerTree: 32},
		},
		Recovery: Recovery{
			CheckpointRequired: true,
			RetryPolicy:        RetryPolicy{MaxRetries: 2, InitialBackoffSeconds: 1, BackoffMultiplier: 2, MaxBackoffSeconds: 60},
		},
	}
}

// UnmarshalJSON gives absent fields their defaults.
func (e *Execution) UnmarshalJSON(data []byte) error {
	type plain Execution
	*e = Default()
	return json.Unmarshal(data, (*plain)(e))
}

// IsRoot reports whether e is the top of its tree.
func (e Execution) IsRoot() bool { return e.ParentID == "" }

// Deadline is the earlier of the policy's deadline and the end of its wallClockSeconds, or nil if it has neither.
func (e Execution) Deadline() *time.Time {
	if seconds := e.Policy.Budget.WallClockSeconds; seconds != nil {
		spent := e.CreatedAt.Add(time.Duration(min(max(*seconds, 0), century)) * time.Second)
		if e.Policy.Deadline == nil || spent.Before(*e.Policy.Deadline) {
			return &spent
		}
	}
	return e.Policy.Deadline
}

// Overdue reports whether e has a deadline and it has passed.
func (e Execution) Overdue() bool {
	deadline := e.Deadline()
	return deadline != nil && !time.Now().Before(*deadline)
}

// Agent binds an execution to a worker.
type Agent struct {
	ID         string   `json:"agentId"`
	Capability string   `json:"capability"`
	Protocol   Protocol `json:"protocol"`
	Endpoint   Text     `json:"endpoint"`
	SessionID  Text     `json:"sessionId"`
}

// Objective is what the worker is asked for.
type Objective struct {
	Goal               string       `json:"goal"`
	AcceptanceCriteria List[string] `json:"acceptanceCriteria"`
	Instructions       Text         `json:"instructions"`
}

// Policy constrains an execution.
type Policy struct {
	Deadline           *time.Time  `json:"deadline"`
	Budget             Budget      `json:"budget"`
	Permissions        Permissions `json:"permissions"`
	DataClassification Text        `json:"dataClassification"`
	Limits             Limits      `json:"limits"`
	ApprovalRequired   bool        `json:"approvalRequired"`
}

// DefaultCurrency is the currency of a cost that names none.
const DefaultCurrency = "USD"

// Budget is what an execution may spend. A nil limit is no limit.
type Budget struct {
	InputTokens      *int64   `json:"inputTokens"`
	OutputTokens     *int64   `json:"outputTokens"`
	Cost             *float64 `json:"cost"`
	Currency         string   `json:"currency"`
	WallClockSeconds *int64   `json:"wallClockSeconds"`
	// Credits is set on a root only, and covers its whole tree.
	Credits    *float64 `json:"credits"`
	Executions *int64   `json:"executions"`
}

// Permissions says what a worker may reach. A nil list inherits the parent's; an empty one allows nothing.
type Permissions struct {
	Tools     []string `json:"tools"`
	Agents    []string `json:"agents"`
	Sandboxes bool     `json:"sandboxes"`
	Network   bool     `json:"network"`
}

// Limits bounds a tree. ai-agents enforces them.
type Limits struct {
	MaxDepth             int `json:"maxDepth"`
	MaxChildrenPerParent int `json:"maxChildrenPerParent"`
	MaxExecutionsPerTree int `json:"maxExecutionsPerTree"`
}

// Recovery says how an execution survives losing its worker.
type Recovery struct {
	RetryPolicy        RetryPolicy `json:"retryPolicy"`
	CheckpointRequired bool        `json:"checkpointRequired"`
}

// RetryPolicy limits and spaces the attempts that follow a lost one.
type RetryPolicy struct {
	MaxRetries            int     `json:"maxRetries"`
	InitialBackoffSeconds float64 `json:"initialBackoffSeconds"`
	BackoffMultiplier     float64 `json:"backoffMultiplier"`
	MaxBackoffSeconds     float64 `json:"maxBackoffSeconds"`
}

// Backoff is the wait after the given number of lost attempts, from 1.
func (p RetryPolicy) Backoff(lost int) time.Duration {
	seconds := min(p.InitialBackoffSeconds*math.Pow(p.BackoffMultiplier, float64(lost-1)), p.MaxBackoffSeconds, century)
	if math.IsNaN(seconds) || seconds < 0 {
		return 0
	}
	return time.Duration(seconds * float64(time.Second))
}

// Trace is the W3C context that makes a tree one trace.
type Trace struct {
	Traceparent Text `json:"traceparent"`
	Tracestate  Text `json:"tracestate"`
}

// ID returns the trace id, or nothing if there is no traceparent.
func (t Trace) ID() Text {
	if fields := strings.Split(string(t.Traceparent), "-"); len(fields) >= 4 {
		return Text(fields[1])
	}
	return ""
}

// Attempt is one dispatch of an execution to a worker.
type Attempt struct {
	ID             string     `json:"attemptId"`
	ExecutionID    string     `json:"executionId"`
	Number         int        `json:"number"`
	AgentID        string     `json:"agentId"`
	Protocol       Protocol   `json:"protocol"`
	SessionID      Text       `json:"sessionId"`
	ProtocolTaskID Text       `json:"protocolTaskId"`
	ResumedFrom    Text       `json:"resumedFrom"`
	State          State      `json:"state"`
	StartedAt      *time.Time `json:"startedAt"`
	EndedAt        *time.Time `json:"endedAt"`
	LeaseExpiresAt *time.Time `json:"leaseExpiresAt"`
	Error          *Error     `json:"error"`
	Usage          *Usage     `json:"usage"`
}

// Lost reports whether the attempt was closed because nobody saw how it ended.
func (a Attempt) Lost() bool { return a.EndedAt != nil && a.Error.Has(LeaseExpired) }

// AttemptID names an execution's attempt by its number.
func AttemptID(executionID string, number int) string {
	return "att_" + strings.TrimPrefix(executionID, "exec_") + "_" + strconv.Itoa(number)
}

// Usage is what an attempt spent, as its worker reported it.
type Usage struct {
	InputTokens  *int64   `json:"inputTokens"`
	OutputTokens *int64   `json:"outputTokens"`
	Cost         *float64 `json:"cost"`
	Currency     string   `json:"currency"`
}
