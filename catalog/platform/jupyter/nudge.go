package jupyter

import (
	"context"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// When a client connects to a kernel that is not busy, the server nudges the kernel with requests of its own, and
// swallows the next broadcast. That is meant to be the "busy" of a nudge. It is the cell's last output instead if the
// server's buffer has yet to catch up with a cell that has just ended.

// bufferCatchUp is left between finding a kernel idle and connecting to it.
const bufferCatchUp = 300 * time.Millisecond

func (s Server) letBufferCatchUp(ctx context.Context, kernelID string) {
	if kernel, err := s.Kernel(ctx, kernelID); err == nil && kernel.State != "busy" {
		_ = rest.Sleep(ctx, bufferCatchUp) // connecting fails too
	}
}

// nudgeCheck finds out what the server swallowed, by the broadcasts up to those of a request of ours.
type nudgeCheck struct {
	until, session string
	// busy holds the nudges whose beginning was seen. harmless says that one ended without that.
	busy     map[string]bool
	harmless bool
}

// see reports whether the check is over, and if so whether a message of the cell may be lost.
func (c *nudgeCheck) see(m message) (over, lost bool) {
	state := m.state()
	if m.Parent.ID == c.until && state == "idle" {
		return true, len(c.busy) > 0 && !c.harmless
	}
	// The server's requests are in our session, and their ids begin with it.
	if state != "" && strings.HasPrefix(m.Parent.ID, c.session) {
		c.harmless = c.harmless || state == "idle" && !c.busy[m.Parent.ID]
		c.busy[m.Parent.ID] = true
	}
	return false, false
}

// finishNudgeCheck comes before a hand-over, since the next worker can't go on with the check.
func (s *Session) finishNudgeCheck(ctx context.Context, cell *Running) {
	for alarm := time.After(outputPatience); cell.nudges != nil; {
		received, alarmed, err := s.receive(ctx, alarm)
		if err != nil || alarmed {
			cell.nudges = nil
			cell.outputs.markGap()
			return
		}
		s.take(cell, received)
	}
}
