package durabletype

import (
	"context"
	"time"
)

// Observer is told what a process does, for metrics and traces. A replay tells it nothing.
// Its methods must not block.
type Observer interface {
	// Claimed is called when a worker takes a run. recovered is set if its last worker was lost.
	Claimed(run *Identity, waited time.Duration, recovered bool)
	// Step is called before each attempt of a step, and the function that it returns after it.
	Step(ctx context.Context, run *Identity, name string) (context.Context, func(error))
	// Ended is called by the process that commits a run's ending.
	Ended(workflow string, status Status)
}

// Codec transforms payloads on their way to and from the store, for example to encrypt them.
type Codec interface {
	Encode(plain []byte) ([]byte, error)
	Decode(stored []byte) ([]byte, error)
}
