package execution

import "time"

// Milestone is how far a command or an attempt has got.
type Milestone string

// The milestones, in the order they are reached.
const (
	MilestoneReceived     Milestone = "received"
	MilestoneAccepted     Milestone = "accepted"
	MilestoneStarted      Milestone = "started"
	MilestoneCheckpointed Milestone = "checkpointed"
	MilestoneCompleted    Milestone = "completed"
)

// The commands that ai-agents receives for an execution. Each is also the name of the signal that wakes its run.
const (
	CommandDelegate   = "executions.delegate"
	CommandSteer      = "executions.steer"
	CommandPause      = "executions.pause"
	CommandResume     = "executions.resume"
	CommandCancel     = "executions.cancel"
	CommandCheckpoint = "executions.checkpoint"
	CommandCollect    = "executions.collect"
	CommandTerminate  = "executions.terminate"
)

// Acknowledgement is a milestone reached by an attempt, or the receipt of a command.
type Acknowledgement struct {
	Kind           Milestone `json:"kind"`
	ExecutionID    string    `json:"executionId"`
	AttemptID      Text      `json:"attemptId"`
	Command        Text      `json:"command"`
	IdempotencyKey Text      `json:"idempotencyKey"`
	AcknowledgedAt time.Time `json:"acknowledgedAt"`
	CheckpointID   Text      `json:"checkpointId"`
	Detail         Text      `json:"detail"`
}

// EventType says what an event reports.
type EventType string

// The event types.
const (
	StateChanged       EventType = "execution.state_changed"
	Acknowledged       EventType = "execution.acknowledged"
	Progress           EventType = "execution.progress"
	ArtifactRegistered EventType = "execution.artifact_registered"
	ApprovalRequested  EventType = "execution.approval_requested"
	Steered            EventType = "execution.steered"
	Errored            EventType = "execution.error"
)

// Event is one thing that happened to an execution.
type Event struct {
	ID   string    `json:"eventId"`
	Type EventType `json:"type"`
	// Sequence counts an execution's events from 1, without gaps.
	Sequence        int              `json:"sequence"`
	EmittedAt       time.Time        `json:"emittedAt"`
	RootID          string           `json:"rootExecutionId"`
	ExecutionID     string           `json:"executionId"`
	ParentID        Text             `json:"parentExecutionId"`
	AttemptID       Text             `json:"attemptId"`
	AgentID         Text             `json:"agentId"`
	SessionID       Text             `json:"sessionId"`
	Protocol        Text             `json:"protocol"`
	Traceparent     Text             `json:"traceparent"`
	State           *State           `json:"state"`
	PreviousState   *State           `json:"previousState"`
	Move            *Move            `json:"lifecycleEvent"`
	Acknowledgement *Acknowledgement `json:"acknowledgement"`
	Artifact        *Artifact        `json:"artifact"`
	Error           *Error           `json:"error"`
	ApprovalUID     Text             `json:"approvalUid"`
	Message         Text             `json:"message"`
	Data            Data             `json:"data"`
}

// Moved reports whether the event records that move.
func (e Event) Moved(move Move) bool {
	return e.Type == StateChanged && e.Move != nil && *e.Move == move
}

// Command returns the name of the command whose receipt the event records, if it records one.
func (e Event) Command() string {
	if e.Type != Acknowledged || e.Acknowledgement == nil || e.Acknowledgement.Kind != MilestoneReceived {
		return ""
	}
	return string(e.Acknowledgement.Command)
}
