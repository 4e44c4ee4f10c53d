package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/worker"
)

const (
	protocolVersion = 1
	// inboxSize lets the socket be read, and so the worker's pings be answered, while an update is being stored.
	inboxSize = 32
	// pingEvery keeps proxies from closing the socket of a worker that thinks in silence.
	pingEvery = 30 * time.Second
)

// connection is JSON-RPC over one WebSocket, a message to a frame.
type connection struct {
	link   *worker.Link
	socket *websocket.Conn
	lastID atomic.Int64
	// inbox is closed when the socket is, and broken then says why.
	inbox  chan worker.RPCMessage
	broken error
	stop   context.CancelFunc

	loadsSessions, extended bool
}

// connect opens a connection and initializes it. The caller closes it.
func connect(ctx context.Context, link *worker.Link) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, link.Client.Timeout)
	defer cancel()
	token, err := link.Bearer(ctx, "")
	if err != nil {
		return nil, worker.Unreachable(execution.ACP, err)
	}
	header := http.Header{}
	if token != "" {
		header.Set("Authorization", "Bearer "+string(token))
	}
	socket, response, err := websocket.Dial(ctx, link.Endpoint.String(), &websocket.DialOptions{HTTPClient: link.Client.HTTP, HTTPHeader: header})
	if response != nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		return nil, fault(execution.WorkerRejected, "The worker refused the connection: HTTP %d.", response.StatusCode)
	}
	if err != nil {
		return nil, worker.Unreachable(execution.ACP, err)
	}
	socket.SetReadLimit(worker.MaxMessageBytes)
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	c := &connection{link: link, socket: socket, inbox: make(chan worker.RPCMessage, inboxSize), stop: stop}
	go c.read(life)
	go c.ping(life)
	if err := c.initialize(ctx); err != nil {
		c.stop()
		return nil, worker.Unreachable(execution.ACP, err)
	}
	return c, nil
}

func (c *connection) initialize(ctx context.Context) error {
	var answer struct {
		Version      json.Number `json:"protocolVersion"`
		Capabilities struct {
			LoadSession bool `json:"loadSession"`
			Meta        struct {
				Datalayer struct {
					Extensions []string `json:"extensions"`
				} `json:"datalayer"`
			} `json:"_meta"`
		} `json:"agentCapabilities"`
	}
	err := c.call(ctx, "initialize", execution.Data{
		"protocolVersion":    protocolVersion,
		"clientCapabilities": execution.Data{"fs": execution.Data{"readTextFile": false, "writeTextFile": false}, "terminal": false},
	}, &answer)
	if err != nil {
		return err
	}
	if answer.Version.String() != strconv.Itoa(protocolVersion) {
		return fault(execution.WorkerRejected, "The worker speaks ACP version %q, not %d.", answer.Version, protocolVersion)
	}
	c.loadsSessions = answer.Capabilities.LoadSession
	c.extended = slices.Contains(answer.Capabilities.Meta.Datalayer.Extensions, worker.ExtensionURI)
	return nil
}

func (c *connection) read(ctx context.Context) {
	defer close(c.inbox)
	defer c.socket.CloseNow() //nolint:errcheck // The socket is finished with either way.
	for {
		_, frame, err := c.socket.Read(ctx)
		if err != nil {
			c.broken = err
			return
		}
		var message worker.RPCMessage
		if err := json.Unmarshal(c.link.Redact(frame), &message); err != nil {
			c.broken = fmt.Errorf("its message is not JSON-RPC: %w", err)
			return
		}
		select {
		case c.inbox <- message:
		case <-ctx.Done():
			c.broken = ctx.Err()
			return
		}
	}
}

func (c *connection) ping(ctx context.Context) {
	for ticks := time.Tick(pingEvery); ; {
		select {
		case <-ticks:
			// No pong proves nothing: many workers don't read while they work. TCP finds a dead peer.
			wait, cancel := context.WithTimeout(ctx, pingEvery)
			_ = c.socket.Ping(wait)
			cancel()
		case <-ctx.Done():
			return
		}
	}
}

// close says goodbye, which also waits for the worker to have read what was sent.
func (c *connection) close() {
	_ = c.socket.Close(websocket.StatusNormalClosure, "")
	c.stop()
}

// request sends a request and returns the id that its answer will carry.
func (c *connection) request(ctx context.Context, method string, params any) (string, error) {
	id := int(c.lastID.Add(1))
	return strconv.Itoa(id), c.write(ctx, id, method, params)
}

func (c *connection) notify(ctx context.Context, method string, params any) error {
	return c.write(ctx, 0, method, params)
}

func (c *connection) write(ctx context.Context, id int, method string, params any) error {
	frame, err := json.Marshal(worker.Request(id, method, params))
	if err != nil {
		return err
	}
	return c.socket.Write(ctx, websocket.MessageText, frame)
}

// reply answers the worker's request with a result or an error. If that fails the socket has broken, which read reports.
func (c *connection) reply(ctx context.Context, to worker.RPCMessage, result json.RawMessage, failure *worker.RPCError) {
	if frame, err := json.Marshal(worker.RPCMessage{Version: "2.0", ID: to.ID, Result: result, Error: failure}); err == nil {
		_ = c.socket.Write(ctx, websocket.MessageText, frame)
	}
}

func (c *connection) next(ctx context.Context) (worker.RPCMessage, error) {
	select {
	case message, open := <-c.inbox:
		if !open {
			return message, c.broken
		}
		return message, nil
	case <-ctx.Done():
		return worker.RPCMessage{}, context.Cause(ctx)
	}
}

// call makes a request that comes before any turn, so nothing else that arrives matters.
func (c *connection) call(ctx context.Context, method string, params, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.link.Client.Timeout, errors.New(method+" timed out"))
	defer cancel()
	id, err := c.request(ctx, method, params)
	for err == nil {
		var message worker.RPCMessage
		if message, err = c.next(ctx); err == nil && answers(message, id) {
			if message.Error != nil {
				return message.Error
			}
			return json.Unmarshal(message.Result, result)
		}
	}
	return err
}

func answers(message worker.RPCMessage, id string) bool {
	return message.Method == "" && (string(message.ID) == id || string(message.ID) == strconv.Quote(id))
}
