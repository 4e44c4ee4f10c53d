package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// pinnedPrefix starts every route that only one version takes.
const pinnedPrefix = "pinned:"

// Route names the workers that may take a run: those that have its workflow and, unless it is empty, its version.
// It is a hash because it serves as a River job kind, which allows few characters.
func Route(workflow, version string) string {
	sum := sha256.Sum256([]byte(workflow + "\x00" + version))
	if version == "" {
		return "any:" + hex.EncodeToString(sum[:8])
	}
	return pinnedPrefix + hex.EncodeToString(sum[:8])
}

// Routes lists the routes that an executor takes runs from, on each of its queues.
func Routes(x durabletype.Executor) []string {
	routes := make([]string, 0, 2*len(x.Workflows))
	for _, workflow := range x.Workflows {
		routes = append(routes, Route(workflow, ""), Route(workflow, x.Version))
	}
	return routes
}

// Lane is a route on a queue.
type Lane struct{ Queue, Route string }

// Pinned reports whether only one version takes the lane's runs.
func (l Lane) Pinned() bool { return strings.HasPrefix(l.Route, pinnedPrefix) }
