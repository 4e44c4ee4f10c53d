package execution

// State is where an execution stands.
type State string

// The states. The last four are terminal.
const (
	Created    State = "created"
	Assigned   State = "assigned"
	Running    State = "running"
	Waiting    State = "waiting"
	Paused     State = "paused"
	Retrying   State = "retrying"
	Completed  State = "completed"
	Failed     State = "failed"
	Cancelled  State = "cancelled"
	Terminated State = "terminated"
)

// Move is something observed that may change an execution's state.
type Move string

// The moves.
const (
	Assign    Move = "assign"
	Start     Move = "start"
	Wait      Move = "wait"
	Pause     Move = "pause"
	Resume    Move = "resume"
	Retry     Move = "retry"
	Complete  Move = "complete"
	Fail      Move = "fail"
	Cancel    Move = "cancel"
	Terminate Move = "terminate"
)

var (
	liveMoves = map[State]map[Move]State{
		Created:  {Assign: Assigned},
		Assigned: {Start: Running, Retry: Retrying},
		Running:  {Wait: Waiting, Pause: Paused, Retry: Retrying, Complete: Completed},
		Waiting:  {Resume: Running, Retry: Retrying},
		Paused:   {Resume: Running},
		Retrying: {Start: Running},
	}
	// Every live state accepts these.
	stops = map[Move]State{Fail: Failed, Cancel: Cancelled, Terminate: Terminated}
)

// Terminal reports whether s accepts no further move.
func (s State) Terminal() bool {
	return s == Completed || s == Failed || s == Cancelled || s == Terminated
}

// After returns the state that move leads to, and whether s accepts it.
func (s State) After(move Move) (State, bool) {
	moves, live := liveMoves[s]
	if next, ok := stops[move]; ok && live {
		return next, true
	}
	next, ok := moves[move]
	return next, ok
}

// Ending returns the move that leads to a terminal state.
func (s State) Ending() Move {
	for move, state := range stops {
		if state == s {
			return move
		}
	}
	return Complete
}
