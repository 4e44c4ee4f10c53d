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
	server := RealJupyter(p.T)
	var done atomic.Bool
	p.Ingress.Intercept(JupyterRoute, func(r *Request, pass Route) Reply {
		if done.Load() || !strings.HasSuffix(r.URL.Path, "/channels") {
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
			go relay(kernel, client, func([]byte) bool { return false })
			relay(client, kernel, func(message []byte) bool {
				return bytes.Contains(message, []byte(`"store_history":true`)) && !done.Swap(true)
			})
		})
	})
	return done.Load
}

func relay(from, to *websocket.Conn, endsAt func(message []byte) bool) {
	for {
		kind, message, err := from.ReadMessage()
		if err != nil || endsAt(message) || to.WriteMessage(kind, message) != nil {
			return
		}
	}
}
