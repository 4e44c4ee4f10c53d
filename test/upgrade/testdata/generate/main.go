// Command generate leaves runs in every state, and prints a dump of them. It made ../32aa618.sql like this:
//
//	git worktree add ../released 32aa618 && cp -r test/upgrade ../released/test/
//	(cd ../released && go run -trimpath ./test/upgrade/testdata/generate) > test/upgrade/testdata/32aa618.sql
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/localpg"
	"github.com/datalayer/datalayer-durable/test/upgrade"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

type site struct {
	url  string
	pool *pgxpool.Pool
	*durable.Client
}

func main() {
	if len(os.Args) > 1 { // A worker for the quarantined run to kill.
		s := &site{pool: must(pgxpool.New(ctx, os.Args[1]))}
		s.worker(upgrade.First, nil, map[string]durable.Queue{"deadly": {}})
		time.Sleep(3 * time.Second)
		return
	}
	cluster := must(localpg.Start(ctx, localpg.Config{}))
	defer cluster.Close()
	s := &site{url: cluster.URL(), pool: must(pgxpool.New(ctx, cluster.URL()))}
	must(s.pool.Exec(ctx, "CREATE TABLE calls (path text NOT NULL, key text NOT NULL)"))
	s.firstStage()
	s.secondStage()
	// The worker is still in its steps, and so is dead to whoever loads the dump.
	dump := must(cluster.Command(ctx, "pg_dump", "--no-owner", "--rows-per-insert=1000").Output())
	// Only psql understands a backslash, and the settings vary with the server's version.
	noise := regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*;|SELECT pg_catalog.set_config.*|)\n`)
	fmt.Printf("-- Written by commit 32aa618; see generate/main.go.\n%s", noise.ReplaceAll(dump, nil))
}

func (s *site) worker(stage upgrade.Stage, codec durable.Codec, queues map[string]durable.Queue) *durable.Client {
	return must(durable.New(ctx, s.pool, durable.Config{
		Workflows: upgrade.Code{Stage: stage, Pool: s.pool}.Handlers(), Queues: queues, Codec: codec,
		Name: "released", Version: "released", Heartbeat: 300 * time.Millisecond, DeadAfter: 1500 * time.Millisecond,
	}))
}

// await returns once a query finds a row.
func (s *site) await(query string, args ...any) {
	for began := time.Now(); must(s.pool.Exec(ctx, query, args...)).RowsAffected() == 0; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 10*time.Second {
			log.Panic("waited in vain for ", query, args)
		}
	}
}

func (s *site) awaitStatus(uid string, status durable.Status) {
	s.await("SELECT FROM durable.run WHERE uid = $1 AND status = $2", uid, status)
}

func (s *site) awaitCall(path string) { s.await("SELECT FROM calls WHERE path = $1", path) }

// start starts a run, and waits until it has a status.
func (s *site) start(workflow, uid string, status durable.Status, options ...durable.Option) {
	must(upgrade.Flow(workflow).Start(ctx, s.Client, uid, "", options...))
	s.awaitStatus(uid, status)
}

// startEach starts runs that are named for their workflows.
func (s *site) startEach(status durable.Status, names ...string) {
	for _, name := range names {
		s.start(name, name, status)
	}
}

// nudge sends the signal Other, and waits until the run waits again.
func (s *site) nudge(uid, value string) {
	check(upgrade.Other.Send(ctx, s.Client, uid, value))
	s.awaitStatus(uid, durable.Waiting)
}

func (s *site) firstStage() {
	s.Client = s.worker(upgrade.First, nil, nil)
	defer s.Stop(ctx)
	s.startEach(durable.Failed, "retried", "failed", "panicked")
	s.startEach(durable.Waiting, "mismatched")
	s.start("patched", "unpatched", durable.Waiting)
	s.start("quarantined", "quarantined", durable.Queued, durable.OnQueue("deadly"))
	for must(s.Describe(ctx, "quarantined")).Status != durable.Failed {
		check(exec.Command(os.Args[0], s.url).Run())
	}

	encrypting := &site{pool: s.pool, Client: s.worker(upgrade.First, must(durable.NewAESCodec(upgrade.Key)), map[string]durable.Queue{"secret": {}})}
	defer encrypting.Stop(ctx)
	encrypting.start("waits", "encrypted", durable.Waiting, durable.OnQueue("secret"))
}

func (s *site) secondStage() {
	s.Client = s.worker(upgrade.Second, nil, map[string]durable.Queue{"default": {}, "limited": {Limits: durable.Limits{Concurrency: 1}}})
	s.start("plain", "completed", durable.Completed)
	s.start("plain", "queued", durable.Queued, durable.OnQueue("unserved"))
	s.startEach(durable.Waiting, "hibernating", "in-time", "cancelling", "settled", "unread", "publishing", "branches",
		"racing", "parent", "branch-panic", "patched", "continues")
	for _, uid := range []string{"waiting", "paused", "cancelled"} {
		s.start("waits", uid, durable.Waiting)
	}
	s.awaitCall("parent-open/b")
	s.await("SELECT FROM durable.journal WHERE name = 'second'")

	check(upgrade.Note.Send(ctx, s.Client, "mismatched", "early"))
	s.awaitStatus("mismatched", durable.Failed)
	check(s.Retry(ctx, "retried"))
	s.awaitStatus("retried", durable.Waiting)
	must(s.Fork(ctx, "waiting", "b", "forked"))
	s.awaitStatus("forked", durable.Waiting)
	check(s.Pause(ctx, "paused"))
	check(upgrade.Note.Send(ctx, s.Client, "paused", "early"))
	check(s.Cancel(ctx, "cancelled", "no longer wanted"))
	s.awaitStatus("cancelled", durable.Cancelled)
	check(s.Cancel(ctx, "cancelling", "no longer wanted"))
	s.awaitCall("cancelling/b")
	for _, uid := range []string{"branches", "patched", "unpatched"} {
		s.nudge(uid, "other")
	}
	for _, value := range []string{"read", "unread-1", "unread-2"} {
		s.nudge("unread", value)
	}

	s.start("running", "running", durable.Running, durable.OnQueue("limited"))
	s.start("plain", "held", durable.Queued, durable.OnQueue("limited"))
	s.startEach(durable.Running, "at-most-once", "progress")
	s.awaitCall("running/b")
	s.awaitCall("at-most-once/b")
	s.await(`SELECT FROM durable.post WHERE value LIKE '%halfway%' UNION ALL SELECT FROM durable.journal WHERE value LIKE '%halfway%'`)

	check(upgrade.Flow("waits").Schedule(ctx, s.Client, durable.Schedule{Name: "scheduled", Cron: "@every 1s"}, ""))
	s.await("SELECT FROM durable.run WHERE uid LIKE 'scheduled@%' AND status = 'waiting'")

	// These come last, so that their timers are still open.
	must(upgrade.Flow("plain").Start(ctx, s.Client, "delayed", "", durable.Delay(upgrade.Soon)))
	s.startEach(durable.Waiting, "sleeping", "timing-out", "backing-off")
}
