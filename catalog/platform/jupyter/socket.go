package jupyter

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"go.opentelemetry.io/otel/propagation"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

const (
	// A larger message is read and thrown away, so that memory stays bounded.
	maxMessageBytes = 16 << 20
	// kernelInfoPatience is how long the server may hold a handshake back, for a kernel that is starting.
	kernelInfoPatience = time.Minute
)

// socket is a kernel's WebSocket. It uses gorilla's library because that one can go on reading after it has asked to
// close, which a hand-over needs in order to lose nothing.
type socket struct {
	ws      *websocket.Conn
	conn    *corkedConn
	timeout time.Duration
}

// dial lets the handshake finish even if ctx ends. Jupyter counts a client that leaves in the middle as one fewer than
// none, and then never buffers that kernel's messages again.
func (s Server) dial(ctx context.Context, kernelID, sessionID string) (*socket, error) {
	type dialed struct {
		socket *socket
		err    error
	}
	done := make(chan dialed)
	go func() {
		opened, err := s.shakeHands(context.WithoutCancel(ctx), kernelID, sessionID)
		select {
		case done <- dialed{opened, err}:
		case <-ctx.Done():
			if err == nil {
				opened.close()
			}
		}
	}()
	select {
	case result := <-done:
		return result.socket, result.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s Server) shakeHands(ctx context.Context, kernelID, sessionID string) (*socket, error) {
	ctx, stop := context.WithTimeout(ctx, s.Client.Timeout+kernelInfoPatience)
	defer stop()
	header := http.Header{}
	if s.Key != "" {
		header.Set("Authorization", "token "+string(s.Key))
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))

	opened := &socket{timeout: s.Client.Timeout}
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment, NetDialContext: func(dialing context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialing, network, address)
		if err != nil {
			return nil, err
		}
		opened.conn = &corkedConn{Conn: conn}
		return opened.conn, nil
	}}
	address := "ws" + strings.TrimPrefix(s.URL, "http") + rest.Path("/api/kernels/%s/channels", kernelID) + "?session_id=" + sessionID
	var err error
	opened.ws, _, err = dialer.DialContext(ctx, address, header) //nolint:bodyclose // the library says that it need not be closed
	if err != nil {
		return nil, fmt.Errorf("connecting to kernel %s: %s", kernelID, s.Key.Redact(err.Error()))
	}
	return opened, nil
}

func (s *socket) write(text []byte) error {
	_ = s.ws.SetWriteDeadline(time.Now().Add(s.timeout)) // it never fails
	return s.ws.WriteMessage(websocket.TextMessage, text)
}

// writeLast sends text and asks to close in one packet, so that the server has begun to buffer before any answer comes.
func (s *socket) writeLast(text []byte) error {
	return s.conn.inOneWrite(func() error {
		if err := s.write(text); err != nil {
			return err
		}
		return s.ws.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
	})
}

// closedCleanly reports whether a read ended because the server said that it had sent everything.
func closedCleanly(err error) bool {
	return websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived)
}

func (s *socket) read() (content []byte, tooLarge bool, err error) {
	_, reader, err := s.ws.NextReader()
	if err != nil {
		return nil, false, err
	}
	content, err = io.ReadAll(io.LimitReader(reader, maxMessageBytes+1))
	return content, len(content) > maxMessageBytes, err
}

func (s *socket) close() { _ = s.ws.Close() }

// corkedConn can hold writes back, and acknowledges at once what it reads.
type corkedConn struct {
	net.Conn

	mu     sync.Mutex
	corked bool
	held   []byte
}

func (c *corkedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	acknowledgeNow(c.Conn)
	return n, err
}

func (c *corkedConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked {
		c.held = append(c.held, data...)
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *corkedConn) inOneWrite(write func() error) error {
	c.mu.Lock()
	c.corked = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		_, err = c.Conn.Write(c.held)
	}
	c.corked, c.held = false, nil
	return err
}
