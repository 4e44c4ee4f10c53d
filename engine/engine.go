package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/internal/outage"
)

const (
	// pollInterval is how long a lost notice can delay anything.
	pollInterval = time.Second
	// atNextPoll is what a repeated task answers when it has nothing more to do.
	atNextPoll = time.Duration(math.MaxInt64)
)

// Options configure an [Engine]. Package durable supplies the defaults.
type Options struct {
	Codec    durabletype.Codec
	Observer durabletype.Observer
	Logger   *slog.Logger
	// CallTimeout bounds each call from outside a run.
	CallTimeout time.Duration
	// FlushTimeout is how long a transaction may take before it is tried on another connection.
	FlushTimeout time.Duration
	// IdlePoll replaces pollInterval between an idle process's looks at its store. It is short where
	// no notice arrives, and long in a test on a fake clock, whose store loses none.
	IdlePoll time.Duration
}

// Engine is a process's access to the runs in a store.
type Engine struct {
	store    Store
	options  Options
	payloads payloads
	// A plain record takes one round trip and a read takes no lock, so neither waits behind the other writes.
	records, writes, reads *committer
	hub                    hub
	listen                 func()
	fleet                  atomic.Pointer[Fleet]
	worker                 atomic.Pointer[Worker]
	outages                *outage.Log

	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// New returns an engine that has read from its store once.
func New(ctx context.Context, store Store, options Options) (*Engine, error) {
	options.IdlePoll = cmp.Or(options.IdlePoll, pollInterval)
	e := &Engine{store: store, options: options, payloads: payloads{options.Codec}, outages: outage.NewLog(options.Logger)}
	e.life, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.fleet.Store(&Fleet{})
	e.records, e.writes, e.reads = newCommitter(e).widen(), newCommitter(e), newCommitter(e)
	// A process that only starts runs needs no listening connection.
	e.listen = sync.OnceFunc(func() { go store.Listen(e.life, e.hub.hear) })
	if _, err := e.Fleet(ctx); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close fails what is pending and stops the engine. Stop its worker first.
func (e *Engine) Close() {
	e.stop()
	e.background.Wait()
}

// Fleet reads who works now.
func (e *Engine) Fleet(ctx context.Context) (*Fleet, error) {
	var fleet *Fleet
	err := e.read(ctx, func(t *txn) {
		t.readFleet()
		t.then(func() error { fleet = t.fleet; return nil })
	})
	if err != nil {
		return nil, err
	}
	return fleet, nil
}

// write runs a caller's transition: inside tx if there is one, else in the next group commit.
func (e *Engine) write(ctx context.Context, tx Tx, size int, first stage) error {
	tr := &transition{first: first, size: size}
	if tx == nil {
		return e.writes.call(ctx, tr)
	}
	ctx, cancel := context.WithTimeout(ctx, e.options.CallTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		t := txn{engine: e, joined: true}
		if err := t.execute(ctx, tx, []*transition{tr}); err != nil {
			return err
		}
		if !errors.Is(tr.err, errBusy) {
			return tr.err
		}
		if !sleep(ctx, retryDelay(attempt)) {
			return unavailable(ctx, errBusy)
		}
	}
}

func (e *Engine) read(ctx context.Context, ask func(t *txn)) error {
	return e.reads.call(ctx, &transition{first: func(t *txn) (stage, error) { ask(t); return nil, nil }})
}

// lookup reads one run, through tx if there is one.
func (e *Engine) lookup(ctx context.Context, tx Tx, query Lookup) (*Run, error) {
	var err error
	switch {
	case query.ID == (ID{}) && durabletype.CheckName("uid", query.UID) != nil:
		return nil, durabletype.CheckName("uid", query.UID)
	case tx != nil:
		err = tx.Exchange(ctx, &Batch{Lookups: []*Lookup{&query}}, true)
	default:
		err = e.read(ctx, func(t *txn) { t.batch.Lookups = append(t.batch.Lookups, &query) })
	}
	if err != nil {
		return nil, err
	}
	if query.Run == nil {
		return nil, durabletype.ErrNotFound
	}
	return query.Run, nil
}

// ask makes a plain call to the store, under a timeout.
func ask[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := call(ctx)
	if _, coded := errors.AsType[*durabletype.Error](err); err != nil && !coded {
		err = unavailable(ctx, err)
	}
	return answer, err
}

// watch calls look now, and again on each notice of the topics and each poll, until look is done.
// The store being away is no reason to give up.
func (e *Engine) watch(ctx context.Context, look func(*Outcome) (done bool, err error), topics ...Topic) error {
	e.listen()
	sub := e.hub.subscribe(topics...)
	defer e.hub.unsubscribe(sub, topics...)
	poll := time.NewTicker(e.options.IdlePoll)
	defer poll.Stop()
	for outcome := (*Outcome)(nil); ; {
		done, err := look(outcome)
		if done || err != nil && !errors.Is(err, durabletype.ErrUnavailable) {
			return err
		}
		select {
		case outcome = <-sub:
		case <-poll.C:
			outcome = nil
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
			return errClosed
		}
	}
}
