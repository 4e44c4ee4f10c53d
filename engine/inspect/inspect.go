// Package inspect reads runs for people and clients: descriptions, lists, published values and the overview.
package inspect

import "github.com/datalayer/datalayer-durable/engine/transition"

// Inspector answers questions. It changes nothing, and takes no lock.
type Inspector struct{ runner *transition.Runner }

// New returns an inspector of the runner's store.
func New(runner *transition.Runner) Inspector { return Inspector{runner} }
