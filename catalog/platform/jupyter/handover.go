package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// While no client is connected, the server buffers a kernel's messages for the session that left last. It keeps none
// while another client is connected, and drops them when one connects.

var (
	// ErrNeverArrived says that the kernel certainly did not get the cell, which can therefore be sent.
	ErrNeverArrived = errors.New("the cell never reached the kernel")
	// ErrOutcomeUnknown says that the kernel is done with the cell, if it ever had it, and can't tell how it went.
	ErrOutcomeUnknown = errors.New("the kernel can't tell whether the cell ran, or how it ended")
)

const (
	// serverPatience bounds the wait for a session's last messages, and for its buffer's first. With a kernel that may
	// not answer while it is busy, the latter is bounded by busyPatience.
	serverPatience = 20 * time.Second
	busyPatience   = 3 * time.Second
	// maxBeforeMarker is far more messages than can come between the buffer's beginning and the marker.
	maxBeforeMarker = 1000
	// outputPatience is how long after the kernel's answer to an inquiry outputs may still be on their way.
	outputPatience = 10 * time.Second
)

// Detach ends the session so that [Server.Attach] can go on with the cell, and tell whether anything was missed. As it
// leaves it asks a question, whose answer is in the replay only if the server has buffered from then on.
func (s *Session) Detach(ctx context.Context, cell *Running) {
	defer s.Close()
	s.finishNudgeCheck(ctx, cell)
	marker := infoRequest("control")
	encoded, err := marker.encode(s.Session)
	if err != nil || s.socket.writeLast(encoded) != nil {
		return
	}
	ctx, stop := context.WithTimeout(ctx, serverPatience)
	defer stop()
	for {
		received, _, err := s.receive(ctx, nil)
		if err != nil {
			if errors.Is(err, ErrDisconnected) && closedCleanly(s.readErr) {
				s.Marker = marker.id
			}
			return
		}
		s.take(cell, received)
	}
}

// Attach takes over the session in which a cell was, or may have been, sent. It marks the gap in the cell's outputs
// unless there is certainly none.
func (s Server) Attach(ctx context.Context, kernelID string, link Link, cell *Running) (*Session, error) {
	s.letBufferCatchUp(ctx, kernelID)
	session, err := s.open(ctx, kernelID, link)
	if err != nil {
		return nil, err
	}
	session.met, session.Marker = true, ""
	afterReplay := infoRequest("control")
	replayed, whole, err := session.readReplay(ctx, afterReplay, link.Marker, cell.record.Request)
	switch {
	case cell.record.Idle:
	case !whole:
		cell.outputs.markGap()
	case link.IPython:
		cell.nudges = &nudgeCheck{until: afterReplay.id, session: link.Session, busy: map[string]bool{}}
	}
	cell.record.Missed = cell.record.Missed || !whole
	for _, m := range replayed {
		session.take(cell, m)
	}
	if err == nil {
		err = session.inquire(cell)
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

// readReplay reads until it is known whether the server has kept all of the cell's messages that nobody took in.
func (s *Session) readReplay(ctx context.Context, afterReplay request, marker, cellRequest string) (replayed []message, whole bool, err error) {
	alarm := time.After(busyPatience)
	if s.IPython {
		alarm = time.After(serverPatience)
	}
	for err = s.send(afterReplay); err == nil && len(replayed) < maxBeforeMarker; {
		received, alarmed, err := s.receive(ctx, alarm)
		if err != nil || alarmed || received.is("kernel_info_reply", afterReplay.id) {
			return replayed, false, err
		}
		if replayed = append(replayed, received); received.is("kernel_info_reply", marker) || received.is("execute_input", cellRequest) {
			return replayed, true, nil
		}
	}
	return replayed, false, err
}

// inquiry is a question queued behind a cell whose ending may have been missed.
type inquiry struct {
	id     string
	answer json.RawMessage
	// lastNews is when the answer came, or any later message of the cell.
	lastNews time.Time
	idle     bool
	// countBefore is the kernel's execution count before the cell.
	countBefore int
}

// noteSuccess is an expression that IPython evaluates once a cell has succeeded. It remembers that for an inquiry.
func noteSuccess(request string) string {
	return fmt.Sprintf("get_ipython().__dict__.setdefault('_durable_succeeded', set()).add('%s')", request)
}

func askOutcome(request string) string {
	return fmt.Sprintf(`(lambda raised: __import__('IPython.display').display.JSON({
		'succeeded': '%s' in getattr(get_ipython(), '_durable_succeeded', ()), 'ename': type(raised).__name__, 'evalue': str(raised),
	}))(getattr(__import__('sys'), 'last_value', None))`, request)
}

type outcomeReply struct {
	executeReply
	Expressions struct {
		Answer struct {
			Data struct {
				Outcome *struct {
					Succeeded  bool   `json:"succeeded"`
					ErrorName  string `json:"ename"`
					ErrorValue string `json:"evalue"`
				} `json:"application/json"`
			} `json:"data"`
		} `json:"answer"`
	} `json:"user_expressions"`
}

func (s *Session) inquire(cell *Running) error {
	question := infoRequest("shell")
	if s.IPython {
		question = executeRequest(rand.Text(), "", askOutcome(cell.record.Request))
	}
	cell.inquiry = &inquiry{id: question.id, countBefore: s.Count}
	return s.send(question)
}

// pursue ends a cell by the answer to its inquiry, once the outputs that came before that answer are in.
func (s *Session) pursue(cell *Running, m message) error {
	asked := cell.inquiry
	if asked == nil || cell.Over() {
		return nil
	}
	if m.is("execute_reply", asked.id) || m.is("kernel_info_reply", asked.id) {
		asked.answer, asked.lastNews = m.Content, time.Now()
	}
	asked.idle = asked.idle || m.Parent.ID == asked.id && m.state() == "idle"
	silent := m.Header.Type == "" && time.Since(asked.lastNews) > outputPatience
	accounted := asked.idle && cell.nudges == nil
	if asked.answer == nil || !accounted && !silent {
		return nil
	}
	if cell.nudges = nil; !accounted {
		cell.outputs.markGap()
	}
	return s.conclude(cell)
}

func (s *Session) conclude(cell *Running) error {
	record := &cell.record
	var reply outcomeReply
	_ = json.Unmarshal(cell.inquiry.answer, &reply) // what can't be read stays unknown
	outcome, count, before := reply.Expressions.Answer.Data.Outcome, reply.Count, cell.inquiry.countBefore
	known := outcome != nil && count != nil
	raised := slices.ContainsFunc(cell.outputs.items, func(item *collected) bool { return item.Output.Type == Error })
	if known {
		if s.Count = *count; record.Count == nil && *count == before+1 {
			record.Count = count
		}
	}
	record.Idle = true
	switch {
	case record.Status != "":
	case known && outcome.Succeeded:
		record.Status = "ok"
	case known && !record.Begun && *count == before:
		return ErrNeverArrived
	case raised:
		record.Status = "error"
	case known && (record.Begun || cell.Exclusive):
		// The kernel's last exception is this cell's only if no other cell has run since.
		lost := Output{Type: Error, ErrorName: "UnknownError", ErrorValue: "the cell failed while nobody was listening"}
		if record.Count != nil && *record.Count == *count {
			lost.ErrorName, lost.ErrorValue = outcome.ErrorName, outcome.ErrorValue
		}
		lost.Traceback, record.Status = []string{lost.PlainText()}, "error"
		cell.outputs.add(lost, "")
	default:
		return ErrOutcomeUnknown
	}
	return nil
}
