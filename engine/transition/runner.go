package transition

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/commit"
	"github.com/datalayer/datalayer-durable/engine/internal/notices"
	"github.com/datalayer/datalayer-durable/engine/internal/payload"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/internal/async"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

// PollInterval is how long a lost notice can delay anything.
const PollInterval = time.Second

// Options configure a [Runner]. Package durable supplies the defaults.
type Options struct {
	Codec    durabletype.Codec
	Observer durabletype.Observer
	Logger   *slog.Logger
	// NewRouter returns the router for a fleet of workers.
	NewRouter func([]durabletype.Executor) Router
	// CallTimeout bounds each call from outside a run.
	CallTimeout time.Duration
	// FlushTimeout is how long a transaction may take before it is tried on another connection.
	FlushTimeout time.Duration
	// IdlePoll replaces PollInterval between an idle process's looks at its store. It is short where
	// no notice arrives, and long in a test on a fake clock, whose store loses none.
	IdlePoll time.Duration
}

// Runner is a process's way to its store.
type Runner struct {
	Options
	Store   store.Store
	Coder   payload.Coder
	Notices notices.Hub
	Outages *outage.Log
	// Life ends when the runner is closed.
	Life context.Context
	// Listen starts to hear other processes' notices. A process that only starts runs has no need to.
	Listen func()

	// A plain record takes one round trip and a read takes no lock, so neither waits behind the other writes.
	records, writes, reads *commit.Committer[work]
	fleet                  atomic.Pointer[Fleet]
	onWoken                atomic.Pointer[func(*Txn, *Run)]
	stop                   context.CancelFunc
	began                  time.Time
}

// work is a transition in a committer.
type work struct {
	first, next Stage
	// entry is a record to append, which is all that most transitions do. Its result is their error.
	entry *store.Append
}

type request = commit.Request[work]

// NewRunner returns a runner that has read from its store once.
func NewRunner(ctx context.Context, s store.Store, options Options) (*Runner, error) {
	options.IdlePoll = cmp.Or(options.IdlePoll, PollInterval)
	r := &Runner{Options: options, Store: s, Coder: payload.Coder{Codec: options.Codec}, Outages: outage.NewLog(options.Logger), began: time.Now()}
	r.Life, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.Listen = sync.OnceFunc(func() { go s.Listen(r.Life, r.Notices.Hear) })
	r.keepFleet(&store.Fleet{}, time.Time{})
	committer := commit.Options[work]{Flush: r.flush, Timeout: options.FlushTimeout, Outages: r.Outages}
	r.writes, r.reads = commit.NewCommitter(r.Life, committer), commit.NewCommitter(r.Life, committer)
	// A record whose run is locked is retried among the writes: one of them most likely has the lock, and the two can then share it.
	committer.Wide, committer.RetryIn = true, r.writes
	r.records = commit.NewCommitter(r.Life, committer)
	if _, err := r.ReadFleet(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close fails what is pending, and stops the runner.
func (r *Runner) Close() {
	r.stop()
	r.records.Wait()
	r.writes.Wait()
	r.reads.Wait()
}

// OnWoken has claim called for each waiting run that a transaction of this process queues, before it is saved.
func (r *Runner) OnWoken(claim func(*Txn, *Run)) { r.onWoken.Store(&claim) }

func (r *Runner) flush(ctx context.Context, group []*request) error {
	t := Txn{runner: r}
	return t.execute(ctx, r.Store.Begin(), group)
}

// Do runs a transition of roughly size bytes in the next group commit. It returns when that has committed or
// been given up, and none of its stages will run again.
func (r *Runner) Do(ctx context.Context, size int, first Stage) error {
	return r.writes.Do(ctx, &request{Work: work{first: first}, Size: size})
}

// Write is Do for a caller from outside: inside tx if there is one, and under the call timeout. After
// ErrUnavailable the stages may still be running, so what they write to must not be read.
func (r *Runner) Write(ctx context.Context, tx store.Tx, size int, first Stage) error {
	req := &request{Work: work{first: first}, Size: size}
	if tx == nil {
		return r.call(ctx, r.writes, req)
	}
	ctx, cancel := context.WithTimeout(ctx, r.CallTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		t := Txn{runner: r, joined: true}
		if err := t.execute(ctx, tx, []*request{req}); err != nil {
			return err
		}
		if !errors.Is(req.Err, ErrBusy) {
			return req.Err
		}
		if !async.Sleep(ctx, async.RetryDelay(attempt)) {
			return commit.Unavailable(ctx, ErrBusy)
		}
	}
}

// WriteAlone is Write in a transaction that no other transition shares.
func (r *Runner) WriteAlone(ctx context.Context, first Stage) error {
	return r.call(ctx, r.writes, &request{Work: work{first: first}, Alone: true})
}

func (r *Runner) call(ctx context.Context, committer *commit.Committer[work], req *request) error {
	ctx, cancel := context.WithTimeout(ctx, r.CallTimeout)
	defer cancel()
	return committer.Call(ctx, req)
}

// Appender commits one record at a time. Reusing it saves two allocations for each record.
type Appender struct {
	request
	entry store.Append
}

// Append commits a record, for as long as that takes. also, if not nil, adds notices to its transaction.
func (r *Runner) Append(ctx context.Context, a *Appender, entry store.Append, also Stage) (store.AppendResult, error) {
	a.entry = entry
	a.Work, a.Size, a.Alone = work{first: also, entry: &a.entry}, entry.Record.Size(), false
	err := r.records.Do(ctx, &a.request)
	a.entry.Record = nil
	return a.entry.Result, err
}

// AppendError says why a record was not written, if it wasn't.
func AppendError(result store.AppendResult) error {
	switch result {
	case store.Busy:
		return ErrBusy
	case store.Fenced:
		return ErrFenced
	}
	return nil
}
