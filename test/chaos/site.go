package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
	"github.com/datalayer/datalayer-durable/internal/localpg"
	"github.com/datalayer/datalayer-durable/test/chaos/features"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

const (
	heartbeat = 300 * time.Millisecond
	deadAfter = 1500 * time.Millisecond
)

// site is a deployment on loopback. Each worker, and the client, reaches the database by its own proxy.
type site struct {
	dir      string
	stopTime time.Duration
	// log takes the client's warnings, and a line for each fault.
	log *slog.Logger

	database                    *localpg.Cluster
	databaseBusy, administering sync.Mutex
	// url logs in as the role, and roleTurn picks its defaults.
	url        string
	roleTurn   atomic.Uint64
	pool       *pgxpool.Pool
	client     *durable.Client
	clientLink *proxy.Proxy
	seats      []*seat
	driver     *workload.Driver
	// Each of stages is closed when it is reached. The client is open from sideBySide on.
	stages [upgraded + 1]chan struct{}

	// build is the workload.Build of new workers. The fault that changes it holds buildBusy, and adds a witness.
	build     atomic.Value
	buildBusy sync.Mutex
	witnesses []*workload.Account

	release, processes, repliesDropped, cancelsSent atomic.Int64
	closers                                         []func()
}

// seat is the place of one worker, through its restarts.
type seat struct {
	link *proxy.Proxy
	// busy is held by the fault that has the process.
	busy    sync.Mutex
	process atomic.Pointer[worker.Process]
	// binary is empty, unless the seat has yet to be upgraded.
	binary string
}

func openSite(ctx context.Context, dir string, o options) (_ *site, err error) {
	s := &site{dir: dir, stopTime: o.patience}
	s.roleTurn.Store(o.seed)
	s.build.Store(workload.Plain)
	for i := range s.stages {
		s.stages[i] = make(chan struct{})
	}
	close(s.stages[allOld])
	s.driver = &workload.Driver{Opened: s.stages[sideBySide], Pick: s.pickCaller, Patience: s.stopTime}
	var binary string
	if o.from != "" {
		if binary, err = buildWorker(ctx, dir, o.from); err != nil {
			return nil, err
		}
	}
	if s.database, err = localpg.Start(ctx, localpg.Config{Settings: map[string]string{"max_connections": "500"}}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	if err := s.openLog(); err != nil {
		return nil, err
	}
	if s.url, err = s.createRole(ctx); err != nil {
		return nil, err
	}
	if s.clientLink, err = s.openLink(); err != nil {
		return nil, err
	}
	if s.pool, err = pgxpool.New(ctx, s.clientLink.URL()); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.pool.Close)
	for range o.workers {
		place := &seat{binary: binary}
		if place.link, err = s.openLink(); err != nil {
			return nil, err
		}
		s.seats = append(s.seats, place)
		if err := s.fill(ctx, place); err != nil {
			return nil, err
		}
	}
	// The workers have made the schema.
	if err := errors.Join(workload.CreateTables(ctx, s.pool), features.CreateTable(ctx, s.pool)); err != nil || o.from != "" {
		return s, err
	}
	close(s.stages[upgraded])
	return s, errors.Join(s.changeRole(ctx, strike{}), s.openClient(ctx))
}

func (s *site) openLink() (*proxy.Proxy, error) {
	link, err := proxy.Start(s.url)
	if err == nil {
		s.closers = append(s.closers, link.Close)
	}
	return link, err
}

func (s *site) openLog() error {
	logFile, err := os.Create(filepath.Join(s.dir, "chaos.log"))
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = logFile.Close() })
	s.log = slog.New(slog.NewTextHandler(logFile, nil))
	return nil
}

func (s *site) openClient(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.stopTime)
	defer cancel()
	if s.client = worker.Connect(ctx, s.pool, durableotel.Instrument(durable.Config{Heartbeat: heartbeat, DeadAfter: deadAfter, Logger: s.log})); s.client == nil {
		return errors.New("the client did not start")
	}
	s.driver.Client = s.client
	close(s.stages[sideBySide])
	return nil
}

// fill puts a new worker of the current version in a seat, and waits until it is ready.
func (s *site) fill(ctx context.Context, place *seat) error {
	version := s.build.Load().(workload.Build).Version(fmt.Sprintf("v%d", s.release.Load()))
	name := fmt.Sprintf("w%d", s.processes.Add(1))
	if place.binary != "" {
		name = oldPrefix + name
	}
	process, err := worker.Start(worker.Config{
		Process: name, Version: version, Binary: place.binary, Features: true,
		URL: place.link.URL(), Dir: s.dir, Heartbeat: heartbeat, DeadAfter: deadAfter,
	})
	if err != nil {
		return err
	}
	place.process.Store(process)
	s.log.Info("worker", "name", process.Process, "version", version)
	ctx, cancel := context.WithTimeout(ctx, s.stopTime)
	defer cancel()
	if err := process.Ready(ctx); err != nil {
		return fmt.Errorf("worker %s did not start: %w", process.Process, err)
	}
	return nil
}

// pickCaller has half of the calls made by workers, whose starts can skip the queue.
func (s *site) pickCaller() workload.Caller {
	if s.reached(sideBySide) && rand.IntN(2) == 0 {
		return workload.Direct{Client: s.client}
	}
	return s.seats[rand.IntN(len(s.seats))].process.Load()
}

func (s *site) stop(ctx context.Context, process *worker.Process) error {
	ctx, cancel := context.WithTimeout(ctx, s.stopTime)
	defer cancel()
	return process.Stop(ctx)
}

func (s *site) stopWorkers(ctx context.Context) (err error) {
	for _, place := range s.seats {
		err = errors.Join(err, s.stop(ctx, place.process.Load()))
	}
	return err
}

func (s *site) close() error {
	for _, place := range s.seats {
		if process := place.process.Load(); process != nil {
			process.Kill()
		}
	}
	if s.client != nil {
		s.client.Stop(context.Background())
	}
	for _, closer := range s.closers {
		closer()
	}
	return s.database.Close()
}
