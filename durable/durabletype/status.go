package durabletype

// Status is where a run stands.
type Status string

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Completed || s == Failed || s == Cancelled }

// A run is open in the first three states, and has ended in the others.
const (
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting"
	Completed Status = "completed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Statuses lists every status, the open ones first.
func Statuses() []Status { return []Status{Queued, Running, Waiting, Completed, Failed, Cancelled} }

// Priority orders the queued runs of one queue. The zero value is normal.
type Priority int16

// The four priorities, which are River's four.
const (
	Low Priority = iota - 1
	Normal
	High
	Urgent
)
