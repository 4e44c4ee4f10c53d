package proxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
)

// The message types that the proxy looks at.
const (
	clientQuery = 'Q'
	clientParse = 'P'
	clientBind  = 'B'
	clientSync  = 'S'
	serverError = 'E'
	serverReady = 'Z'

	// headerSize covers a message's type and length.
	headerSize = 5
	// statusIdle is what serverReady says outside a transaction.
	statusIdle = 'I'
	bufferSize = 64 << 10
)

// Conn is a client's connection, and the proxy's own to the server on its behalf.
type Conn struct {
	proxy          *Proxy
	client, server net.Conn

	// These are guarded by the proxy's mu.
	prepared    map[string]string
	channels    []string
	transaction []Statement
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.server.Host)
	if err != nil {
		_ = client.Close()
		return
	}
	c := &Conn{proxy: p, client: client, server: server, prepared: map[string]string{}}
	p.mu.Lock()
	p.conns[c] = struct{}{}
	closed := p.closed
	p.mu.Unlock()
	if closed {
		c.close()
		return
	}
	pump := func(forward func(*bufio.Reader, *bufio.Writer), from io.Reader, to net.Conn) {
		out := bufio.NewWriterSize(passage{c, to}, bufferSize)
		forward(bufio.NewReaderSize(from, bufferSize), out)
		_ = out.Flush()
		p.awaitPassage(c)
		c.close()
	}
	p.serving.Go(func() {
		replies := p.delayed(server)
		defer func() { _ = replies.Close() }()
		pump(c.forwardReplies, replies, client)
	})
	pump(c.forwardRequests, client, server)
}

func (c *Conn) close() {
	_, _ = c.client.Close(), c.server.Close()
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	delete(c.proxy.conns, c)
	c.proxy.healed.Broadcast()
}

// passage is a writer that black holes block.
type passage struct {
	conn *Conn
	to   io.Writer
}

func (w passage) Write(data []byte) (int, error) {
	w.conn.proxy.awaitPassage(w.conn)
	return w.to.Write(data)
}

// readMessage reads a message whose length is the last four bytes of its header.
func readMessage(in *bufio.Reader, header int) ([]byte, error) {
	head, err := in.Peek(header)
	if err != nil {
		return nil, err
	}
	message := make([]byte, header-4+int(binary.BigEndian.Uint32(head[header-4:])))
	_, err = io.ReadFull(in, message)
	return message, err
}

// send forwards a message, with the next ones if they have already arrived.
func send(message []byte, in *bufio.Reader, out *bufio.Writer) error {
	if _, err := out.Write(message); err != nil || in.Buffered() > 0 {
		return err
	}
	return out.Flush()
}

func (c *Conn) forwardRequests(in *bufio.Reader, out *bufio.Writer) {
	message, err := readMessage(in, headerSize-1) // The first has no type.
	for err == nil && send(message, in, out) == nil {
		if message, err = readMessage(in, headerSize); err != nil {
			return
		}
		c.observe(message[0], message[headerSize:])
		if message[0] != clientSync {
			continue
		}
		if stall := c.find(&c.proxy.stalls, true); stall != nil {
			err = out.Flush()
			stall.spring()
		}
	}
}

// observe keeps track of what the client executes.
func (c *Conn) observe(kind byte, body []byte) {
	next := func() string {
		text, rest, _ := bytes.Cut(body, []byte{0})
		body = rest
		return string(text)
	}
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	var sql string
	switch kind {
	case clientParse:
		name := next()
		c.prepared[name] = next()
		return
	case clientBind:
		next() // The portal.
		sql = c.prepared[next()]
	case clientQuery:
		sql = next()
	default:
		return
	}
	c.transaction = append(c.transaction, Statement{sql, body})
	if channel, listens := strings.CutPrefix(sql, "LISTEN "); listens {
		c.channels = append(c.channels, channel)
	}
}

func (c *Conn) forwardReplies(in *bufio.Reader, out *bufio.Writer) {
	// held is the reply so far to a transaction that may turn out to have committed.
	var held []byte
	failed := false
	for {
		message, err := readMessage(in, headerSize)
		if err != nil {
			return
		}
		kind := message[0]
		held, failed = append(held, message...), failed || kind == serverError
		if kind != serverReady && !failed && c.find(&c.proxy.drops, false) != nil {
			continue
		}
		if kind == serverReady && message[headerSize] == statusIdle {
			if !failed && !bytes.Contains(held, []byte("ROLLBACK\x00")) {
				if drop := c.find(&c.proxy.drops, true); drop != nil {
					drop.spring()
					return
				}
			}
			c.proxy.mu.Lock()
			c.transaction, failed = nil, false
			c.proxy.mu.Unlock()
		}
		if send(held, in, out) != nil {
			return
		}
		held = held[:0]
	}
}
