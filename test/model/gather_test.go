package model

import (
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// gather takes a batch of signals, or with no size debounces them.
type gather struct {
	plain
	size int
	// wait is how long a batch may take, or the quiet that ends a debounce.
	wait time.Duration
}

func (s gather) run(f frame) error {
	values, err := f.Gather("ping"+f.branch, s.size, s.wait)
	return f.note(fmt.Sprint(values), err)
}

func (s gather) String() string {
	if s.size == 0 {
		return fmt.Sprint("debounce ping for ", s.wait)
	}
	return fmt.Sprint("batch ", s.size, " of ping within ", s.wait)
}

func gatherStatements(a *author, _ scope) []choice[statement] {
	return []choice[statement]{{12, func() statement { return gather{size: pick(a, 0, 2, 3), wait: pick(a, brief, brief, long)} }}}
}

func (b branch) Gather(name string, size int, wait time.Duration) (values []string, err error) {
	for timeout := durable.Forever; size == 0 || len(values) < size; timeout = wait {
		rec, err := b.operate(kindReceive, name, func(rec *record) {
			// Running out of time is no failure here.
			b.take(rec, timeout)
			rec.code = ""
		})
		if b.noteSender(rec); rec.signal == nil {
			return values, err
		}
		values = append(values, rec.value)
	}
	return values, nil
}

func (l library) Gather(name string, size int, wait time.Duration) ([]string, error) {
	if size == 0 {
		return signalNamed(name).Debounce(l.ctx, wait, long)
	}
	return signalNamed(name).Batch(l.ctx, size, wait)
}
