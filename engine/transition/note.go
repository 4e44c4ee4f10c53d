package transition

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// NewNote checks who asks for an action and why, and returns the note of it.
func NewNote(action durabletype.Action, by, reason string) (store.Intervention, error) {
	return store.Intervention{Intervention: durabletype.Intervention{Action: action, By: by, Reason: reason}, Token: store.NewID()},
		cmp.Or(durabletype.CheckOptionalName("the caller", by), durabletype.CheckText("the reason", reason))
}
