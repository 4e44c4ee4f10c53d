package jupyter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// ErrKernelLost says that the kernel died or restarted, or that the connection to it broke.
var ErrKernelLost = errors.New("the kernel was lost")

const (
	// A larger message is read and thrown away, so that memory stays bounded.
	maxMessageBytes = 16 << 20
	// An abandoned request may sit behind others' cells for this long and still be interrupted when it begins.
	abandonPatience = time.Hour
)

// Execution is what came of one cell.
type Execution struct {
	// Status is ok, error or aborted, as the kernel said. It is empty if the cell did not finish.
	Status         string   `json:"status"`
	ExecutionCount *int     `json:"execution_count"`
	Outputs        []Output `json:"outputs"`
	// Truncated says that outputs were cut.
	Truncated bool `json:"truncated"`
}

// Session is a connection to a kernel, for one goroutine.
type Session struct {
	server   Server
	kernelID string
	id       string
	conn     *websocket.Conn
	stop     context.CancelFunc
	messages chan message
	readErr  error // set before messages is closed

	outputBytes int
	// unfinished is the request that was sent and has not ended; begun, that the kernel is at work on it.
	unfinished string
	begun      bool
}

type header struct {
	ID       string    `json:"msg_id"`
	Type     string    `json:"msg_type"`
	Session  string    `json:"session"`
	Username string    `json:"username"`
	Version  string    `json:"version"`
	Date     time.Time `json:"date"`
}

type message struct {
	Header struct {
		Type string `json:"msg_type"`
	} `json:"header"`
	Parent struct {
		ID string `json:"msg_id"`
	} `json:"parent_header"`
	Content json.RawMessage `json:"content"`

	tooLarge bool
}

func (m message) state() string {
	var content struct {
		State string `json:"execution_state"`
	}
	if m.Header.Type != "status" || json.Unmarshal(m.Content, &content) != nil {
		return ""
	}
	return content.State
}

// Connect opens a session, and returns once the kernel is free: code is not handed to a kernel that is busy with
// another's cell, because a request cannot be withdrawn.
func (s Server) Connect(ctx context.Context, kernelID string) (*Session, error) {
	session := &Session{server: s, kernelID: kernelID, id: rand.Text(), messages: make(chan message)}
	options := &websocket.DialOptions{HTTPClient: s.Client.HTTP, HTTPHeader: http.Header{}}
	if s.Key != "" {
		options.HTTPHeader.Set("Authorization", "token "+string(s.Key))
	}
	dialCtx, stopDial := context.WithTimeout(ctx, s.Client.Timeout)
	defer stopDial()
	//nolint:bodyclose // Dial closes it
	conn, _, err := websocket.Dial(dialCtx, s.URL+rest.Path("/api/kernels/%s/channels", kernelID)+"?session_id="+session.id, options)
	if err != nil {
		return nil, fmt.Errorf("connecting to kernel %s: %s", kernelID, s.Key.Redact(err.Error()))
	}
	conn.SetReadLimit(-1)
	var readCtx context.Context
	readCtx, session.stop = context.WithCancel(context.WithoutCancel(ctx))
	session.conn = conn
	go session.read(readCtx)

	if err := session.awaitFree(ctx); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

func (s *Session) awaitFree(ctx context.Context) error {
	id, err := s.send(ctx, "kernel_info_request", struct{}{})
	for err == nil {
		var received message
		if received, err = s.receive(ctx); received.Parent.ID == id && received.Header.Type == "kernel_info_reply" {
			return nil
		}
	}
	return err
}

// Execute runs code. With an error it also returns the outputs so far, and the cell may still be running.
func (s *Session) Execute(ctx context.Context, code string) (Execution, error) {
	outputs := collector{budget: MaxOutputBytes - s.outputBytes}
	execution, err := s.execute(ctx, code, &outputs)
	s.outputBytes += outputs.used
	execution.Outputs, execution.Truncated = outputs.result(), outputs.cut

	// A cell can print its environment, and the server's token is in it.
	encoded, encodeErr := json.Marshal(execution)
	var redacted Execution
	if encodeErr == nil {
		encodeErr = json.Unmarshal([]byte(s.server.Key.Redact(string(encoded))), &redacted)
	}
	return redacted, errors.Join(err, encodeErr)
}

func (s *Session) execute(ctx context.Context, code string, outputs *collector) (execution Execution, err error) {
	if ctx.Err() != nil {
		return execution, context.Cause(ctx)
	}
	s.begun = false
	s.unfinished, err = s.send(ctx, "execute_request", map[string]any{
		"code": code, "silent": false, "store_history": true, "user_expressions": struct{}{}, "allow_stdin": false,
		"stop_on_error": false, // or an error here would abort the cells that others have queued
	})
	// The reply and the outputs come on different channels, so only the idle status says that all outputs are in.
	for idle := false; err == nil && (execution.Status == "" || !idle); {
		var received message
		received, err = s.receive(ctx)
		switch {
		case received.tooLarge:
			outputs.cut = outputs.cut || s.begun
		case received.Parent.ID != s.unfinished:
		case received.Header.Type == "execute_input":
			s.begun = true
		case received.Header.Type == "execute_reply":
			err = json.Unmarshal(received.Content, &execution)
		case received.state() == "idle":
			idle = true
		default:
			outputs.take(received.Header.Type, received.Content)
		}
	}
	if err == nil || execution.Status != "" {
		s.unfinished = ""
	}
	return execution, err
}

func (s *Session) send(ctx context.Context, messageType string, content any) (id string, err error) {
	id = rand.Text()
	encoded, err := json.Marshal(map[string]any{
		"channel": "shell", "parent_header": struct{}{}, "metadata": struct{}{}, "content": content,
		"header": header{ID: id, Type: messageType, Session: s.id, Username: "datalayer-durable", Version: "5.3", Date: time.Now().UTC()},
	})
	if err != nil {
		return "", err
	}
	// A write whose context ends closes the socket, which Abandon may still need.
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), s.server.Client.Timeout)
	defer stop()
	if err := s.conn.Write(ctx, websocket.MessageText, encoded); err != nil {
		return id, fmt.Errorf("%w: %w", ErrKernelLost, err)
	}
	return id, nil
}

func (s *Session) receive(ctx context.Context) (message, error) {
	select {
	case <-ctx.Done():
		return message{}, context.Cause(ctx)
	case received, open := <-s.messages:
		if !open {
			return message{}, fmt.Errorf("%w: the connection broke: %w", ErrKernelLost, s.readErr)
		}
		if state := received.state(); state == "restarting" || state == "dead" {
			s.unfinished = ""
			return message{}, fmt.Errorf("%w: it died", ErrKernelLost)
		}
		return received, nil
	}
}

func (s *Session) read(ctx context.Context) {
	defer close(s.messages)
	for {
		var received message
		if received, s.readErr = s.readMessage(ctx); s.readErr != nil {
			return
		}
		select {
		case s.messages <- received:
		case <-ctx.Done():
			s.readErr = ctx.Err()
			return
		}
	}
}

// readMessage returns an empty message for one that is not JSON: binary ones carry only widgets' buffers.
func (s *Session) readMessage(ctx context.Context) (received message, err error) {
	_, reader, err := s.conn.Reader(ctx)
	if err != nil {
		return received, err
	}
	content, err := io.ReadAll(io.LimitReader(reader, maxMessageBytes+1))
	if err == nil && len(content) > maxMessageBytes {
		_, err = io.Copy(io.Discard, reader)
		return message{tooLarge: true}, err
	}
	if json.Unmarshal(content, &received) != nil {
		return message{}, err
	}
	return received, err
}

// Close ends the session, and leaves an unfinished cell running.
func (s *Session) Close() {
	s.stop()
	_ = s.conn.CloseNow()
}

// Abandon ends the session and interrupts its unfinished cell, if it has one. A cell that has not begun by the time
// ctx ends is watched in the background, because to interrupt now would hit another's cell and spare this one.
func (s *Session) Abandon(ctx context.Context) error {
	if s.awaitBeginning(ctx) {
		return s.interruptAndClose(ctx)
	}
	go func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), abandonPatience)
		defer stop()
		s.awaitBeginning(ctx)
		_ = s.interruptAndClose(ctx) // nobody is left to tell
	}()
	return nil
}

// awaitBeginning reports false if ctx ended while the request was still queued.
func (s *Session) awaitBeginning(ctx context.Context) bool {
	for s.unfinished != "" && !s.begun {
		received, err := s.receive(ctx)
		if err != nil {
			return errors.Is(err, ErrKernelLost)
		}
		s.begun = received.Parent.ID == s.unfinished && received.Header.Type == "execute_input"
	}
	return true
}

func (s *Session) interruptAndClose(ctx context.Context) error {
	defer s.Close()
	if s.unfinished == "" {
		return nil
	}
	return s.server.Interrupt(ctx, s.kernelID)
}
