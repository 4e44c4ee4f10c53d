package durabletype

// StartCall is a start, as an interceptor sees it.
type StartCall struct {
	// UID is empty for a schedule.
	UID, Workflow, Queue string
	By                   string
	Labels               map[string]string
	// Input is of the workflow's input type, or a json.RawMessage if the caller had only JSON.
	Input any
	// Parent is set if the run is a child.
	Parent *Identity
	// Schedule is set if the call stores the schedule of that name, and starts nothing yet.
	Schedule string
}

// SendCall is the sending of a signal or an update, as an interceptor sees it.
type SendCall struct {
	// Name may differ in letter case from the declared name that it stands for.
	UID, Name string
	By        string
	// Update is set for an update.
	Update bool
	// Value is of the signal's type, or a json.RawMessage if the caller had only JSON.
	Value any
}

// StepCall is an attempt of a step, as an interceptor sees it.
type StepCall struct {
	Run  *Identity
	Name string
	// Attempt counts from 1.
	Attempt int
}
