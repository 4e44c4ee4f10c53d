package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"
)

// Execution is what came of one cell.
type Execution struct {
	// Status is ok, error or aborted, as the kernel said. It is empty if the cell did not finish.
	Status         string   `json:"status"`
	ExecutionCount *int     `json:"execution_count"`
	Outputs        []Output `json:"outputs"`
	// Truncated says that outputs were cut, by us or by Jupyter's rate limit.
	Truncated bool `json:"truncated"`
	// Incomplete says that outputs may be missing, where one of them says so, because nobody was listening.
	Incomplete bool `json:"incomplete,omitempty"`
	// Uninterrupted says that the cell was to be stopped and was not, so that it may still be running.
	Uninterrupted bool `json:"uninterrupted,omitempty"`
}

// Record is one cell's request and all that has come of it so far. Stored before the code is sent, it lets another
// process go on with the cell.
type Record struct {
	Request string `json:"request"`
	// Begun says that the kernel took the request up, and Idle that it has sent all its outputs.
	Begun  bool   `json:"begun,omitempty"`
	Idle   bool   `json:"idle,omitempty"`
	Status string `json:"status,omitempty"`
	Count  *int   `json:"count,omitempty"`
	// Missed says that the kernel may have left the cell for another while nobody was listening.
	Missed        bool `json:"missed,omitempty"`
	Uninterrupted bool `json:"uninterrupted,omitempty"`
	Collected
}

// Over reports whether nothing more will come. The reply and the outputs are on different channels, so it takes both.
func (r Record) Over() bool { return r.Status != "" && r.Idle }

// Running is a cell on its way through a session.
type Running struct {
	// Exclusive says that nobody else runs code on the kernel.
	Exclusive bool

	record  Record
	outputs *collector
	inquiry *inquiry
	nudges  *nudgeCheck
}

// NewRecord is that of a cell which has yet to be sent.
func NewRecord() Record { return Record{Request: rand.Text()} }

// Track goes on from a record, and keeps the cell's outputs within limits.
func (s Server) Track(record Record, limits Limits) *Running {
	return &Running{record: record, outputs: newCollector(record.Collected, limits, s.Key)}
}

// Record is the cell as it now stands.
func (r *Running) Record() Record {
	record := r.record
	record.Collected = r.outputs.snapshot()
	return record
}

// Over reports whether nothing more will come of the cell.
func (r *Running) Over() bool { return r.record.Over() && r.nudges == nil }

// Changes returns what has happened to the outputs since it was last called. Unless it is the last call, it keeps
// back text that may turn out to begin the server's token.
func (r *Running) Changes(last bool) []Change { return r.outputs.drain(last) }

// Send hands the code to the kernel.
func (s *Session) Send(cell *Running, code string) error {
	note := ""
	if s.IPython {
		note = noteSuccess(cell.record.Request)
	}
	return s.send(executeRequest(cell.record.Request, code, note))
}

// quietLimit is how long a kernel may be silent before it is asked who it is.
const quietLimit = 10 * time.Second

// Follow takes in the cell's messages until it is over, or the alarm comes.
func (s *Session) Follow(ctx context.Context, cell *Running, alarm <-chan time.Time) error {
	// The one message that tells of a restart may be missed. A new process gives itself away by its answer.
	if s.Process != "" && cell.nudges == nil && time.Since(s.lastExchange) > quietLimit {
		if err := s.send(infoRequest("control")); err != nil {
			return err
		}
	}
	return s.followUntil(ctx, cell, alarm, func(message) bool { return false })
}

func (s *Session) followUntil(ctx context.Context, cell *Running, alarm <-chan time.Time, isLast func(message) bool) error {
	for !cell.Over() {
		received, alarmed, err := s.receive(ctx, alarm)
		if err != nil {
			return err
		}
		s.take(cell, received)
		if err := s.pursue(cell, received); err != nil || alarmed || isLast(received) {
			return err
		}
	}
	return nil
}

func (s *Session) take(cell *Running, m message) {
	record := &cell.record
	if m.tooLarge && record.Begun {
		cell.outputs.cut()
	}
	if cell.nudges != nil {
		if over, lost := cell.nudges.see(m); over {
			if cell.nudges = nil; lost {
				cell.outputs.markGap()
			}
		}
	}
	if m.namesAsCurrent(record.Request) {
		record.Begun, record.Missed = true, false
	}
	if m.Parent.ID != record.Request {
		return
	}
	if cell.inquiry != nil {
		cell.inquiry.lastNews = time.Now()
	}
	// In IPython a cell's threads and tasks go on putting out in its name after it has ended.
	if record.Begun = true; !s.IPython || m.Header.Type == "execute_input" {
		record.Missed = false
	}
	switch m.Header.Type {
	case "execute_input", "execute_reply":
		var reply executeReply
		if json.Unmarshal(m.Content, &reply) == nil && reply.Count != nil {
			record.Count, s.Count = reply.Count, *reply.Count
		}
		if reply.Status != "" {
			record.Status = reply.Status
		}
	case "status":
		record.Idle = m.state() == "idle"
	default:
		// The one output that the server itself makes says that its rate limit has dropped others.
		if m.Header.Type == Stream && m.Header.Session == s.Session && isRateLimitNotice(m.Content) {
			cell.outputs.Dropped = true
		}
		cell.outputs.take(m.Header.Type, m.Content)
	}
}
