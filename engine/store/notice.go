package store

// Notice tells other goroutines and processes that something is worth a look. It may be lost.
type Notice struct {
	Kind NoticeKind
	ID   ID
}

// NoticeKind says what happened. Its numbers pass between processes of different versions.
type NoticeKind byte

// The kinds of notice.
const (
	// RunChanged tells a run's owner to look at its row.
	RunChanged NoticeKind = iota
	// RunEnded tells those who wait for a run's result that it has ended or stalled.
	RunEnded
	// StreamGrew is for those who follow a run's streams.
	StreamGrew
	// DueSoon says that a timer is due sooner than the next poll.
	DueSoon
	// CancelToPassOn says that a cancelled run has children to cancel.
	CancelToPassOn
	// QueueMayAdmit says that a queue with limits may have room for a run.
	QueueMayAdmit
	// OwnershipInDoubt tells this process's worker to compare what it owns with what it executes.
	OwnershipInDoubt
	// NoNotice is never sent. It is for a task that only polls.
	NoNotice
	// ChoresToDo says that a run has ended, and left something to do.
	ChoresToDo
	// LineMayMove says that a line has been nudged.
	LineMayMove
	// Replied is for the caller of an update.
	Replied
)

// AdmitNotice is the QueueMayAdmit notice of a queue.
func AdmitNotice(queue string) Notice { return Notice{QueueMayAdmit, DerivedID(ID{}, queue)} }
