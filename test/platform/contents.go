package platform

import (
	"maps"
	"net/http"
	"sync"
)

// Contents reports the state of operations, queries and attachments.
type Contents struct {
	*Service

	mu   sync.Mutex
	work map[[2]string]Object
}

func newContents(p *Platform) *Contents {
	c := &Contents{Service: p.NewService("contents", "/api/contents/v1"), work: map[[2]string]Object{}}
	for _, family := range []string{"operations", "queries", "attachments"} {
		c.Handle("GET /"+family+"/{uid}", ServiceKey, c.known(family, nil))
	}
	c.Handle("POST /operations/{uid}/cancel", ServiceKey, c.known("operations", Object{"status": "cancelling", "cancellation_requested": true}))
	c.Handle("POST /queries/{uid}/cancel", ServiceKey, c.known("queries", Object{"status": "cancelled"}))
	return c
}

func (c *Contents) known(family string, onCancel Object) Route {
	return locked(&c.mu, func(r *Request) Reply {
		work, ok := c.work[[2]string{family, r.PathValue("uid")}]
		switch {
		case !ok:
			return Detail(http.StatusNotFound, "no such work")
		case len(r.Content) > 0:
			return r.Violation("it takes no body")
		case work["status"] == "pending" || work["status"] == "running":
			maps.Copy(work, onCancel)
		}
		return JSON(http.StatusOK, work)
	})
}

// Set replaces the state of some work. The family is operations, queries or attachments.
func (c *Contents) Set(family, uid string, state Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work := Object{"uid": uid}
	maps.Copy(work, state)
	c.work[[2]string{family, uid}] = work
}

// Status is the status of some work.
func (c *Contents) Status(family, uid string) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.work[[2]string{family, uid}]["status"]
}
