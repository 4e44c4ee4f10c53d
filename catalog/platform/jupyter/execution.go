package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"
)

// An abandoned request may sit behind others' cells for this long and still be interrupted when it begins.
const abandonPatience = time.Hour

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
	// heard says that the kernel has spoken of the cell, and that none of its messages has been missed since.
	heard   bool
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

// Unaccounted reports whether the kernel may have left the cell for another while nobody was listening.
func (r *Running) Unaccounted() bool { return r.inquiry != nil && !r.heard }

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
	if m.Parent.ID != record.Request {
		return
	}
	if cell.inquiry != nil {
		cell.inquiry.lastNews = time.Now()
	}
	record.Begun, cell.heard = true, true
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

// Interrupt stops the cell and ends the session. It takes in the cell's last outputs until ctx ends.
//
// Jupyter can only interrupt whatever the kernel is doing, so that has to be this cell: either the kernel has spoken of
// it in this session, or the caller knows that the kernel has no other client. Otherwise the cell is watched in the
// background, and is interrupted when it is heard of.
func (s *Session) Interrupt(ctx context.Context, cell *Running, alone bool) error {
	err := s.catchUp(ctx, cell)
	if err == nil && !alone {
		err = s.awaitHeard(ctx, cell)
	}
	if ctx.Err() != nil && !cell.heard {
		watched := s.server.Track(Record{Request: cell.record.Request}, Limits{})
		watched.inquiry, cell.inquiry = cell.inquiry, nil // Its answer ends the watch, whose connection keeps the server from buffering.
		go s.interruptWhenHeard(context.WithoutCancel(ctx), watched)
		return errors.New("the kernel is busy, and perhaps not with this cell")
	}
	defer s.Close()
	if err != nil || cell.ended() {
		return err
	}
	if err := s.server.Interrupt(ctx, s.kernelID); err != nil {
		return err
	}
	_ = s.Follow(ctx, cell, nil) // a cell may ignore the interrupt
	cell.record.Status = ""
	return nil
}

// catchUp takes in the messages that are on their way, which may say that the cell has ended. IPython broadcasts that it
// has answered a question, and so shows where they end. A kernel may be too busy to, so half of ctx's time is kept back.
func (s *Session) catchUp(ctx context.Context, cell *Running) error {
	deadline, bounded := ctx.Deadline()
	if !s.IPython || cell.Exclusive || !bounded {
		return s.Follow(ctx, cell, time.After(20*time.Millisecond))
	}
	question := infoRequest("control")
	_ = s.send(question) // A broken connection shows in the reading.
	return s.followUntil(ctx, cell, time.After(time.Until(deadline)/2), func(m message) bool { return m.Parent.ID == question.id && m.state() == "idle" })
}

// ended reports whether the code has returned, though messages may still be due.
func (r *Running) ended() bool { return r.record.Status != "" || r.record.Idle }

func (s *Session) awaitHeard(ctx context.Context, cell *Running) (err error) {
	for err == nil && !cell.heard && !cell.Over() {
		err = s.Follow(ctx, cell, time.After(10*time.Millisecond))
	}
	return err
}

func (s *Session) interruptWhenHeard(ctx context.Context, cell *Running) {
	defer s.Close()
	ctx, stop := context.WithTimeout(ctx, abandonPatience)
	defer stop()
	if s.awaitHeard(ctx, cell) == nil && !cell.ended() {
		_ = s.server.Interrupt(ctx, s.kernelID) // nobody is left to tell
	}
}
