// Package faults_test puts real worker processes through one fault at a time.
package faults_test

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/localpg"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/worker"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
	"github.com/datalayer/datalayer-durable/test/proxy"
)

const (
	heartbeat = 500 * time.Millisecond
	// deadAfter is long enough that a loaded machine doesn't pass for a dead worker.
	deadAfter = 4 * time.Second
	patience  = 90 * time.Second
	poll      = 50 * time.Millisecond
)

func TestMain(m *testing.M) {
	worker.ServeIfAsked()
	// These tests mostly wait for time to pass, so more can overlap than there are cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	m.Run()
}

// site is one test's database, workers, and client that has no worker.
type site struct {
	t        *testing.T
	dir      string
	database *localpg.Cluster
	// url and pollOnly say how the client and the workers connect.
	url      string
	pollOnly bool
	pool     *pgxpool.Pool
	client   *durable.Client
	driver   *workload.Driver

	mu       sync.Mutex
	accounts []*workload.Account
}

func newDatabase(t *testing.T) *localpg.Cluster {
	return pgtest.Private(t, map[string]string{"fsync": "off"})
}

func newSite(t *testing.T) *site {
	database := newDatabase(t)
	return newSiteAt(t, database, database.URL(), false)
}

func newSiteAt(t *testing.T, database *localpg.Cluster, url string, pollOnly bool) *site {
	s := &site{t: t, dir: t.TempDir(), database: database, pollOnly: pollOnly}
	require.NoError(t, workload.Prepare(t.Context(), pgtest.PoolAt(t, url)))
	s.connect(url)
	return s
}

// connect points the client, and the workers started from now on, at a database.
func (s *site) connect(url string) {
	s.url, s.pool = url, pgtest.PoolAt(s.t, url)
	client, err := durable.New(s.t.Context(), s.pool, durable.Config{PollOnly: s.pollOnly, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { client.Stop(context.Background()) })
	s.client, s.driver = client, &workload.Driver{Client: client, Patience: patience}
}

func newLink(t *testing.T, database *localpg.Cluster) *proxy.Proxy {
	link, err := proxy.Start(database.URL())
	require.NoError(t, err)
	t.Cleanup(link.Close)
	return link
}

func (s *site) link() *proxy.Proxy { return newLink(s.t, s.database) }

type setting func(*worker.Config)

func through(link *proxy.Proxy) setting { return func(c *worker.Config) { c.URL = link.URL() } }

// worker starts a process, with its gate closed, and waits until it is ready.
func (s *site) worker(name string, settings ...setting) *worker.Process {
	s.t.Helper()
	process := s.spawn(name, settings...)
	require.NoError(s.t, process.Ready(s.patiently()))
	return process
}

func (s *site) spawn(name string, settings ...setting) *worker.Process {
	config := worker.Config{Process: name, Version: "v1", URL: s.url, PollOnly: s.pollOnly, Dir: s.dir, Heartbeat: heartbeat, DeadAfter: deadAfter}
	for _, set := range settings {
		set(&config)
	}
	process, err := worker.Start(config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		process.Kill()
		log, _ := os.ReadFile(process.LogFile())
		if assert.NotRegexp(s.t, "DATA RACE|panic:|fatal error:", string(log)) && s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", name, log)
		}
	})
	return process
}

func (s *site) patiently() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

// callFrom has one process make the calls from now on.
func (s *site) callFrom(caller workload.Caller) {
	s.driver.Pick = func() workload.Caller { return caller }
}

// callFromAny has each call made by one of the workers, or by the client.
func (s *site) callFromAny(a, b *worker.Process) {
	callers := []workload.Caller{a, b, workload.Direct{Client: s.client}}
	s.driver.Pick = func() workload.Caller { return callers[rand.IntN(len(callers))] }
}

func op(verb workload.Verb, name string, ops ...workload.Op) workload.Op {
	return workload.Op{Do: verb, Name: name, Ops: ops}
}

func gated(verb workload.Verb, name string) workload.Op {
	return workload.Op{Do: verb, Name: name, Gated: true}
}

func plan(uid string, ops ...workload.Op) workload.Plan { return workload.Plan{UID: uid, Ops: ops} }

// begin starts a run that check will see to its end.
func (s *site) begin(plan workload.Plan) *workload.Account {
	account := s.driver.Begin(s.t.Context(), plan)
	assert.NoError(s.t, account.Trouble, plan.UID)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accounts = append(s.accounts, account)
	return account
}

func (s *site) finish(account *workload.Account) *workload.Ending {
	s.t.Helper()
	require.NoError(s.t, s.driver.Finish(s.t.Context(), account).Trouble, account.UID)
	return account.Ending
}

// load drives mixed runs, one every interval, and returns when all have ended.
func (s *site) load(runs int, interval time.Duration) {
	var open sync.WaitGroup
	for n := 0; n < runs && workload.Idle(s.t.Context(), interval) == nil; n++ {
		open.Go(func() { s.driver.Finish(s.t.Context(), s.begin(workload.Mixed(1, n))) })
	}
	open.Wait()
}

// loadAround calls fault in the middle of a load.
func (s *site) loadAround(runs int, fault func()) {
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() { s.load(runs, 10*time.Millisecond) })
	s.await("the load is under way", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.accounts) >= runs/2
	})
	fault()
}

// check finishes every run, and has the crash suite's checker judge them.
// It leaves out the effects of the runs named.
func (s *site) check(except ...string) workload.Report {
	s.t.Helper()
	for _, account := range s.accounts {
		s.finish(account)
	}
	evidence, err := s.driver.Gather(s.t.Context(), s.pool, worker.EffectsFile(s.dir), s.accounts)
	require.NoError(s.t, err)
	evidence.Effects = slices.DeleteFunc(evidence.Effects, func(e effects.Effect) bool {
		uid, _, _ := strings.Cut(e.Path, "/")
		return slices.Contains(except, uid)
	})
	report := workload.Check(evidence)
	assert.Empty(s.t, report.Violations)
	return report
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, patience, poll, "waited in vain until %s", what)
}

func (s *site) awaitClosed(what string, done <-chan struct{}) {
	s.t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		require.FailNow(s.t, "waited in vain until "+what)
	}
}

// logged returns the effects of a kind at a path.
func (s *site) logged(kind effects.Kind, path string) []effects.Effect {
	all, err := effects.Read(worker.EffectsFile(s.dir))
	assert.NoError(s.t, err)
	return slices.DeleteFunc(all, func(e effects.Effect) bool { return e.Kind != kind || e.Path != path })
}

// callers lists the process of each call of a step.
func (s *site) callers(path string) (processes []string) {
	for _, e := range s.logged(effects.Began, path) {
		processes = append(processes, e.Process)
	}
	return processes
}

func (s *site) awaitCall(path string, by *worker.Process) {
	s.t.Helper()
	s.await(by.Process+" called "+path, func() bool { return slices.Contains(s.callers(path), by.Process) })
}

func (s *site) describe(uid string) *durable.Description {
	s.t.Helper()
	run, err := s.client.Describe(s.t.Context(), uid)
	require.NoError(s.t, err)
	return run
}

func (s *site) awaitStatus(uid string, status durable.Status) {
	s.t.Helper()
	s.await(uid+" was "+string(status), func() bool {
		run, err := s.client.Describe(s.t.Context(), uid)
		return err == nil && run.Status == status
	})
}

// count counts the rows of a table, which a condition may follow. It is -1 while the database is away.
func (s *site) count(rows string, args ...any) (n int) {
	if s.pool.QueryRow(s.t.Context(), "SELECT count(*) FROM "+rows, args...).Scan(&n) != nil {
		return -1
	}
	return n
}

const heartbeats = "durable.datalayer_durable_heartbeat"

// awaitSweeps waits until so many workers have been beating for long enough to have judged the others.
func (s *site) awaitSweeps(workers int) {
	s.t.Helper()
	from := time.Now()
	s.await("the workers had swept", func() bool {
		return s.count(heartbeats+" WHERE last_seen > $1::timestamptz + dead_after * 1.5", from) == workers
	})
}
