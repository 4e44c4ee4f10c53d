package proxy

import (
	"bytes"
	"slices"
	"strings"
)

// Match recognises a transaction by the statements that it has sent so far.
type Match func([]Statement) bool

// Statement is one execution of some SQL.
type Statement struct {
	SQL string
	// Args holds its arguments as they were on the wire.
	Args []byte
}

// Executes matches a transaction with a statement whose SQL contains one text, and whose arguments
// contain another. Either may be empty.
func Executes(sql, arg string) Match {
	return func(statements []Statement) bool {
		return slices.ContainsFunc(statements, func(s Statement) bool {
			return strings.Contains(s.SQL, sql) && bytes.Contains(s.Args, []byte(arg))
		})
	}
}

type trap struct {
	match  Match
	spring func()
}

// DropCommitReply lets the next matching transaction commit, and then cuts its connection in place of
// the server's reply. The channel is closed when it has.
func (p *Proxy) DropCommitReply(match Match) <-chan struct{} {
	dropped := make(chan struct{})
	p.set(&p.drops, &trap{match, func() { close(dropped) }})
	return dropped
}

// Stall calls during in the middle of the next matching transaction: the server has been sent the
// statement that made it match, but not the end of that round trip, which follows when during returns.
// It sees only statements sent by the extended protocol.
func (p *Proxy) Stall(match Match, during func()) { p.set(&p.stalls, &trap{match, during}) }

func (p *Proxy) set(traps *[]*trap, t *trap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*traps = append(*traps, t)
}

// find returns the first trap that the connection's transaction matches, or nil. take removes it.
func (c *Conn) find(traps *[]*trap, take bool) *trap {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	for i, t := range *traps {
		if t.match(c.transaction) {
			if take {
				*traps = slices.Delete(*traps, i, i+1)
			}
			return t
		}
	}
	return nil
}
