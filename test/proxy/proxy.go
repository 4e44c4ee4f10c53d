// Package proxy stands between a test's clients and its PostgreSQL, on loopback, and breaks their
// connections on request. It reads the protocol, so clients must connect with sslmode=disable.
package proxy

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// Proxy forwards connections to one server.
type Proxy struct {
	listener net.Listener
	server   url.URL
	delay    time.Duration
	serving  sync.WaitGroup

	mu sync.Mutex
	// healed is signalled when a hole or a connection closes.
	healed sync.Cond
	closed bool
	conns  map[*Conn]struct{}
	holes  map[*Selector]struct{}
	// The traps that have yet to spring.
	drops, stalls []*trap
}

// Start listens for connections to the server at a postgres:// URL.
func Start(serverURL string) (*Proxy, error) { return StartDistant(serverURL, 0) }

// StartDistant is Start for a proxy that adds so much to each round trip. It holds back what the server sends for
// the whole of that time, which no client can tell from half of it each way.
func StartDistant(serverURL string, roundTrip time.Duration) (*Proxy, error) {
	server, err := url.Parse(serverURL)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	p := &Proxy{listener: listener, server: *server, delay: roundTrip, conns: map[*Conn]struct{}{}, holes: map[*Selector]struct{}{}}
	p.healed.L = &p.mu
	p.serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.serving.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// URL is the server's URL with the proxy's address.
func (p *Proxy) URL() string {
	through := p.server
	through.Host = p.listener.Addr().String()
	return through.String()
}

// Port is the loopback port that the proxy listens on.
func (p *Proxy) Port() int { return p.listener.Addr().(*net.TCPAddr).Port }

// Close cuts every connection and stops listening.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close()
	p.Cut(All)
	p.serving.Wait()
}

// Selector chooses connections.
type Selector func(*Conn) bool

// All selects every connection.
func All(*Conn) bool { return true }

// Listening selects the connections that have sent a LISTEN for a channel whose name contains part.
func Listening(part string) Selector {
	return func(c *Conn) bool {
		return slices.ContainsFunc(c.channels, func(channel string) bool { return strings.Contains(channel, part) })
	}
}

// Existing narrows a selector to the connections that it selects now.
func (p *Proxy) Existing(selects Selector) Selector {
	chosen := p.selected(selects)
	return func(c *Conn) bool { return slices.Contains(chosen, c) }
}

// Count returns the number of open connections selected.
func (p *Proxy) Count(selects Selector) int { return len(p.selected(selects)) }

func (p *Proxy) selected(selects Selector) []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(p.conns)), func(c *Conn) bool { return !selects(c) })
}

// Cut closes the selected connections at both ends, and counts them.
func (p *Proxy) Cut(selects Selector) int {
	chosen := p.selected(selects)
	for _, c := range chosen {
		c.close()
	}
	return len(chosen)
}

// BlackHole silences the selected connections, new ones included: neither end hears anything of the
// other, not even that it has hung up. heal delivers what was held back, as TCP does after a partition.
func (p *Proxy) BlackHole(selects Selector) (heal func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holes[&selects] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.holes, &selects)
		p.healed.Broadcast()
	}
}

// awaitPassage blocks while a connection is open and in a black hole.
func (p *Proxy) awaitPassage(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.swallows(c) {
		p.healed.Wait()
	}
}

func (p *Proxy) swallows(c *Conn) bool {
	if _, open := p.conns[c]; !open {
		return false
	}
	for selects := range p.holes {
		if (*selects)(c) {
			return true
		}
	}
	return false
}
