package jupyter

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// Jupyter can only interrupt whatever a kernel is doing. Its count of connections doesn't say whose cell that is, since
// a cell goes on after its client has left.

const (
	// An abandoned request may sit behind others' cells for this long and still be interrupted when it begins.
	abandonPatience = time.Hour
	// Late evidence often comes just as the cell ends: it is the cell's value, or an answer that C code held up. An
	// interrupt would then hit the next cell, so ours is given this long to end by itself.
	timeToEnd = 2 * time.Second
)

var errOutlivedInterrupt = errors.New("the cell has not ended since its interrupt")

// currentRequestNames are where ipykernel 6 and 7 keep the header of the request that they took up last.
var currentRequestNames = []string{"get_ipython.__self__.displayhook.parent_header", "get_ipython.__self__.displayhook._parent_header_global"}

// Interrupt stops the cell and ends the session. It takes in the cell's last outputs, and fails if ctx ends first.
//
// Unless the kernel has no other client, it needs evidence that the kernel is running this cell. If ctx ends without
// any, it fails, and the cell is watched in the background, to be interrupted if some comes.
func (s *Session) Interrupt(ctx context.Context, cell *Running) error {
	err := s.catchUp(ctx, cell)
	if err == nil && !cell.isCurrent() && !cell.ended() {
		if err = s.askCurrent(); err == nil {
			err = s.awaitCurrent(ctx, cell)
		}
	}
	if ctx.Err() != nil && !cell.isCurrent() && !cell.ended() {
		watched := s.server.Track(Record{Request: cell.record.Request, Missed: cell.record.Missed}, Limits{})
		watched.inquiry, cell.inquiry = cell.inquiry, nil // Its answer ends the watch, whose connection keeps the server from buffering.
		go s.interruptWhenCurrent(context.WithoutCancel(ctx), watched)
		return errors.New("the kernel is busy, and perhaps not with this cell")
	}
	defer s.Close()
	if err != nil || cell.ended() {
		return err
	}
	return s.interruptCurrent(ctx, cell)
}

// interruptCurrent interrupts the kernel, which is running cell, and follows that until ctx ends.
func (s *Session) interruptCurrent(ctx context.Context, cell *Running) error {
	if err := s.server.Interrupt(ctx, s.kernelID); err != nil {
		return err
	}
	// In a cell that awaits, IPython acts on an interrupt only when something next wakes its event loop.
	_ = s.send(infoRequest("shell")) // A broken connection shows in the reading.
	if err := s.Follow(ctx, cell, nil); !cell.ended() && !errors.Is(err, ErrKernelLost) {
		return errOutlivedInterrupt
	}
	cell.record.Status = ""
	return nil
}

// MarkUninterrupted notes in the cell's outputs that it was not stopped, as err says, unless it is over anyway.
func (r *Running) MarkUninterrupted(err error) {
	if r.ended() || errors.Is(err, ErrKernelLost) {
		return
	}
	note := uninterruptedNote
	if errors.Is(err, errOutlivedInterrupt) {
		note = outlivedNote
	}
	r.record.Uninterrupted = true
	r.outputs.appendText("stderr", note)
}

// isCurrent reports whether the kernel is running this cell, if it has not ended.
func (r *Running) isCurrent() bool { return r.Exclusive || r.record.Begun && !r.record.Missed }

// ended reports whether the code has returned, though messages may still be due.
func (r *Running) ended() bool { return r.record.Status != "" || r.record.Idle }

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

// askCurrent asks IPython which request it is running. An inspection on the channel control is answered while a cell
// runs. Code sent there would be too, but would set off the hooks that end a cell, and so close that cell's figures.
func (s *Session) askCurrent() error {
	if !s.IPython {
		return nil
	}
	for _, name := range currentRequestNames {
		content := map[string]any{"code": name, "cursor_pos": len(name), "detail_level": 1} // a lower level shortens the value
		if err := s.send(request{id: rand.Text(), channel: "control", messageType: "inspect_request", content: content}); err != nil {
			return err
		}
	}
	return nil
}

// namesAsCurrent reports whether m answers askCurrent with this request. Only its sender gets a reply.
func (m message) namesAsCurrent(request string) bool {
	return m.Header.Type == "inspect_reply" && bytes.Contains(m.Content, []byte(request))
}

func (s *Session) awaitCurrent(ctx context.Context, cell *Running) (err error) {
	for err == nil && !cell.isCurrent() && !cell.Over() {
		err = s.Follow(ctx, cell, time.After(10*time.Millisecond))
	}
	return err
}

func (s *Session) interruptWhenCurrent(ctx context.Context, cell *Running) {
	defer s.Close()
	ctx, stop := context.WithTimeout(ctx, abandonPatience)
	defer stop()
	if s.awaitCurrent(ctx, cell) != nil || s.Follow(ctx, cell, time.After(timeToEnd)) != nil || cell.ended() {
		return
	}
	ctx, stop = context.WithTimeout(ctx, serverPatience)
	defer stop()
	_ = s.interruptCurrent(ctx, cell) // nobody is left to tell
}
