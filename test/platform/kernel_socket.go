package platform

import (
	"bytes"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gorilla/websocket"
)

// LoseNextRequest has the ingress break a kernel's connection in place of passing the next cell's code on. lost reports
// whether that has happened.
func (p *Platform) LoseNextRequest() (lost func() bool) {
	var done atomic.Bool
	p.relayKernel(func(message []byte) action {
		if bytes.Contains(message, []byte(`"store_history":true`)) && !done.Swap(true) {
			return hangUp
		}
		return forward
	}, func([]byte) action { return forward })
	return done.Load
}

// MuteKernel returns a function under which the ingress drops all that a kernel says. That lasts until the function has
// returned and the client has sent something, so that no late message gets through.
func (p *Platform) MuteKernel() (unheard func(func())) {
	var muted, over atomic.Bool
	p.relayKernel(func([]byte) action {
		if over.Load() {
			muted.Store(false)
		}
		return forward
	}, func([]byte) action {
		if muted.Load() {
			return drop
		}
		return forward
	})
	return func(do func()) {
		muted.Store(true)
		do()
		over.Store(true)
	}
}

// WatchPrints returns a function that reports whether the ingress has passed on a kernel's print that begins with text.
func (p *Platform) WatchPrints(text string) (passed func() bool) {
	var seen atomic.Bool
	p.relayKernel(func([]byte) action { return forward }, func(message []byte) action {
		if bytes.Contains(message, []byte(`"text": "`+text)) {
			seen.Store(true)
		}
		return forward
	})
	return seen.Load
}

// action is what the ingress does with one message.
type action int

const (
	forward action = iota
	drop
	hangUp
)

// relayKernel has the ingress ask about each message on a kernel's connection.
func (p *Platform) relayKernel(fromClient, fromKernel func(message []byte) action) {
	server := RealJupyter(p.T)
	p.Ingress.Intercept(JupyterRoute, func(r *Request, pass Route) Reply {
		if !strings.HasSuffix(r.URL.Path, "/channels") {
			return pass(r)
		}
		address := "ws" + strings.TrimPrefix(server.URL, "http") + "/api/kernels/" + r.PathValue("rest") + "?" + r.URL.RawQuery
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			kernel, _, err := websocket.DefaultDialer.Dial(address, http.Header{"Authorization": {"token " + string(server.Key)}}) //nolint:bodyclose // it need not be closed
			if err != nil {
				return
			}
			defer kernel.Close()
			client, err := new(websocket.Upgrader).Upgrade(w, r, nil)
			if err != nil {
				return
			}
			defer client.Close()
			go relay(kernel, client, fromKernel)
			relay(client, kernel, fromClient)
		})
	})
}

func relay(from, to *websocket.Conn, decide func(message []byte) action) {
	for {
		kind, message, err := from.ReadMessage()
		if err != nil {
			return
		}
		if next := decide(message); next == hangUp || next == forward && to.WriteMessage(kind, message) != nil {
			return
		}
	}
}
