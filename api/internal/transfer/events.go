package transfer

import (
	"slices"
	"sync"
	"time"

	"github.com/datalayer/datalayer-durable/internal/fastjson"
)

// keepAlive is well below the minute after which proxies drop an idle connection.
const keepAlive = 15 * time.Second

// Events writes whole Server-Sent Events, from any goroutine, and calls Failed once the caller takes no more.
type Events struct {
	Send   func(text []byte) error
	Failed func()

	mu sync.Mutex
}

// Comment writes what a reader ignores.
func (w *Events) Comment() { w.write([]byte(":\n\n")) }

// Event writes a line of fields, and then the data.
func (w *Events) Event(head string, data any) {
	line, err := fastjson.Line(data)
	if err != nil {
		w.Failed()
		return
	}
	w.write(slices.Concat([]byte(head+"\ndata: "), line, []byte("\n")))
}

func (w *Events) write(text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Send(text) != nil {
		w.Failed()
	}
}

// KeepAlive writes comments until the function that it returns is called.
func (w *Events) KeepAlive() (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case done <- struct{}{}:
				return
			case <-time.After(keepAlive):
				w.Comment()
			}
		}
	}()
	return func() { <-done }
}
