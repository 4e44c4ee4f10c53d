package serving

import (
	"cmp"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/names"
	"github.com/datalayer/datalayer-durable/queue"
)

const defaultSlots = 100

// Queues checks the queues that a worker is to poll, and fills in their defaults.
func Queues(configured map[string]queue.Queue) (map[string]queue.Queue, error) {
	queues := map[string]queue.Queue{}
	for written, q := range configured {
		name, limits := names.Queue(written), q.Limits
		_, twice := queues[name]
		switch err := durabletype.CheckQueue(name); {
		case err != nil:
			return nil, err
		case twice:
			return nil, durabletype.ErrInvalid.Withf("queue %q is in Config.Queues twice", name)
		case q.Slots < 0 || q.Slots > queue.MaxSlots:
			return nil, durabletype.ErrInvalid.Withf("queue %q must have from 1 to %d slots", name, queue.MaxSlots)
		case min(limits.Concurrency, limits.PerKey, limits.Rate) < 0 || limits.Period < 0:
			return nil, durabletype.ErrInvalid.Withf("queue %q has a negative limit", name)
		case (limits.Rate == 0) != (limits.Period == 0):
			return nil, durabletype.ErrInvalid.Withf("queue %q needs both Rate and Period, or neither", name)
		}
		queues[name] = queue.Queue{Slots: cmp.Or(q.Slots, defaultSlots), Limits: limits}
	}
	return queues, nil
}
