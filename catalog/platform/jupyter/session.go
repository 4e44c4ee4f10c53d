package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrKernelLost says that the kernel died or restarted.
	ErrKernelLost = errors.New("the kernel was lost")
	// ErrDisconnected says that the connection broke. The kernel may well be at work, and can be attached to again.
	ErrDisconnected = errors.New("the connection to the kernel broke")
)

// Link is what another process needs to take a session over. It holds no token, so it can be stored.
type Link struct {
	Session string `json:"session"`
	// Process changes when the kernel restarts. It is empty for a kernel that doesn't tell.
	Process string `json:"process,omitempty"`
	// IPython says that the kernel can be asked what became of a cell. Count is then its last execution count.
	IPython bool `json:"ipython,omitempty"`
	Count   int  `json:"count,omitempty"`
	// Marker is the request whose answer opens the server's buffer, after [Session.Detach].
	Marker string `json:"marker,omitempty"`
}

// Session is a connection to a kernel, for one goroutine.
type Session struct {
	Link
	server   Server
	kernelID string
	socket   *socket
	stop     context.CancelFunc
	messages chan message
	readErr  error // set before messages is closed
	// met says that the kernel has answered, and so is past its start.
	met bool
	// lastExchange is when a message was last sent or received.
	lastExchange time.Time
}

func (s Server) open(ctx context.Context, kernelID string, link Link) (*Session, error) {
	socket, err := s.dial(ctx, kernelID, link.Session)
	if err != nil {
		if s.KernelGone(ctx, kernelID) {
			err = fmt.Errorf("%w: the server no longer has it", ErrKernelLost)
		}
		return nil, err
	}
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	session := &Session{Link: link, server: s, kernelID: kernelID, lastExchange: time.Now(), socket: socket, stop: stop, messages: make(chan message, 4)}
	go session.read(reading)
	return session, nil
}

// Connect opens a session, and returns once the kernel is free: code is not handed to a kernel that is busy with
// another's cell, because a request cannot be withdrawn. With an earlier session's link, it fails if the kernel has
// restarted since.
func (s Server) Connect(ctx context.Context, kernelID string, earlier Link) (*Session, error) {
	session, err := s.open(ctx, kernelID, Link{Session: rand.Text(), Process: earlier.Process})
	if err != nil {
		return nil, err
	}
	if err := session.meet(ctx); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

func (s *Session) meet(ctx context.Context) error {
	var info struct {
		Implementation string `json:"implementation"`
	}
	reply, err := s.ask(ctx, infoRequest("shell"), "kernel_info_reply", &info)
	if err != nil {
		return err
	}
	if s.met, s.Process = true, s.processOf(reply); info.Implementation != "ipython" {
		return nil
	}
	var counted executeReply
	if _, err = s.ask(ctx, executeRequest(rand.Text(), "", ""), "execute_reply", &counted); err == nil && counted.Count != nil {
		s.IPython, s.Count = true, *counted.Count
	}
	return err
}

// processOf is empty for a message that the server made up, and for a kernel that only repeats its caller's session.
func (s *Session) processOf(m message) string {
	if m.Header.Session == s.Session || m.Header.Session == m.Parent.Session {
		return ""
	}
	return m.Header.Session
}

func (s *Session) ask(ctx context.Context, r request, replyType string, content any) (reply message, err error) {
	for err = s.send(r); err == nil; {
		if reply, _, err = s.receive(ctx, nil); reply.is(replyType, r.id) {
			return reply, json.Unmarshal(reply.Content, content)
		}
	}
	return reply, err
}

func (s *Session) send(r request) error {
	encoded, err := r.encode(s.Session)
	if err != nil {
		return err
	}
	s.lastExchange = time.Now()
	if err := s.socket.write(encoded); err != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return nil
}

// receive returns no message if the alarm comes first.
func (s *Session) receive(ctx context.Context, alarm <-chan time.Time) (_ message, alarmed bool, _ error) {
	select {
	case <-ctx.Done():
		return message{}, false, context.Cause(ctx)
	case <-alarm:
		return message{}, true, nil
	case received, open := <-s.messages:
		if !open {
			return message{}, false, fmt.Errorf("%w: %w", ErrDisconnected, s.readErr)
		}
		s.lastExchange = time.Now()
		if err := s.checkAlive(received); err != nil {
			return message{}, false, err
		}
		return received, false, nil
	}
}

func (s *Session) checkAlive(m message) error {
	state, process := m.state(), s.processOf(m)
	switch {
	case state == "restarting" || state == "dead":
		return fmt.Errorf("%w: it died", ErrKernelLost)
	// A restart through the server's API says nothing but "starting", and even that may pass before we listen again.
	case s.Process != "" && process != "" && process != s.Process && (state != "" || m.Header.Type == "iopub_welcome" || m.Parent.Session == s.Session),
		state == "starting" && s.met && (s.Process == "" || process != s.Process):
		return fmt.Errorf("%w: it was restarted", ErrKernelLost)
	default:
		return nil
	}
}

func (s *Session) read(ctx context.Context) {
	defer close(s.messages)
	for {
		content, tooLarge, err := s.socket.read()
		if s.readErr = err; err != nil {
			return
		}
		received := message{tooLarge: tooLarge}
		// A cell can print its environment, and the server's token is in it. What is not JSON is a widget's buffers.
		if !tooLarge && json.Unmarshal([]byte(s.server.Key.Redact(string(content))), &received) != nil {
			continue
		}
		select {
		case s.messages <- received:
		case <-ctx.Done():
			s.readErr = ctx.Err()
			return
		}
	}
}

// Close ends the session, and leaves an unfinished cell running.
func (s *Session) Close() {
	s.stop()
	s.socket.close()
}
