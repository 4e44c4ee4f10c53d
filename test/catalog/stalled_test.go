package catalog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows/agent"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// withBody gives every workflow of the catalog another function.
func withBody(body func(durable.Context) error) func(*process) {
	return func(p *process) {
		p.replace = func(h durable.Handler) durable.Handler {
			return durable.Workflow[json.RawMessage, json.RawMessage]{Name: h.Name, Queue: h.Queue, AlwaysRuns: true}.Handle(
				func(ctx durable.Context, _ json.RawMessage) (json.RawMessage, error) { return nil, body(ctx) })
		}
	}
}

var panicking = withBody(func(durable.Context) error { panic("a bug") })

func (s *stage) untilTaskSays(uid, text string) (task tasks.Task) {
	s.Helper()
	s.Eventually("the task says "+text, func() bool {
		task, _ = s.task(uid)
		return strings.Contains(task.String("status_message"), text)
	})
	return task
}

// untilAllEnded waits until a workflow has runs, and all of them have completed. It returns how many.
func (s *stage) untilAllEnded(workflow string) (runs int) {
	s.Helper()
	s.Eventually("every "+workflow+" ends", func() bool {
		page, err := s.Backend().List(s.Context(), api.ListRequest{Workflow: workflow})
		require.NoError(s, err)
		runs = len(page.Items)
		for _, run := range page.Items {
			if !run.Status.Ended() {
				return false
			}
			require.Equal(s, wire.Completed, run.Status, run.Error)
		}
		return runs > 0
	})
	return runs
}

// stalledSandbox has a running sandbox woken under a bad build, by a signal that changes nothing.
func (s *stage) stalledSandbox(build func(*process)) string {
	s.Platform.UseSolr()
	uid := s.Start(gateway, sandbox.Name, object{"user_uid": person})
	s.untilTaskSays(uid, "is running")
	s.Eventually("it waits", func() bool { return s.Describe(uid).Status == wire.Waiting })
	s.deploy("bad", build)
	require.NoError(s, s.Signal(uid, "resume", nil))
	s.untilStalled(uid)
	return uid
}

func (s *stage) cancel(uid string) {
	s.Helper()
	_, err := s.Cancel(uid)
	require.NoError(s, err)
}

// untilCleanedUp checks that a cancelled run's one sandbox and its grant were released, and that its task says so.
func (s *stage) untilCleanedUp(uid string) {
	s.Helper()
	assert.Equal(s, 1, s.untilAllEnded("CleanUp"))
	run := s.UntilEnded(uid, wire.Cancelled)
	assert.Equal(s, []string{"no longer wanted", gateway}, []string{run.Cancel.Reason, run.Cancel.RequestedBy})
	listed, err := s.Backend().List(s.Context(), api.ListRequest{UID: uid})
	require.NoError(s, err)
	for _, shown := range append(listed.Items, run) {
		assert.Equal(s, catalog.CodeCancelled, shown.Error.Code)
		assert.False(s, shown.Cancel.Terminated)
	}
	assert.Len(s, s.Platform.Runtimes.All(), 1)
	assert.Empty(s, s.Platform.Runtimes.Running())
	require.Len(s, s.Platform.IAM.Grants(), 1)
	assert.True(s, s.Platform.IAM.Grants()[0].Revoked)
	task, _ := s.task(uid)
	assert.Equal(s, []string{"cancelled", "no longer wanted"}, []string{task.Status(), task.String("status_message")})
}

func TestAStalledRunSaysSoAndACancelReleasesWhatItHolds(t *testing.T) {
	for cause, build := range map[string]func(*process){
		"panic": panicking,
		"mismatch": withSteps(sandbox.Name, func(steps []catalog.StepInfo) []catalog.StepInfo {
			steps[1].Name = "reserve_credits"
			return steps
		}),
		"unreadable record": withBody(func(ctx durable.Context) error {
			_, err := durable.Step(ctx, "issue_grant", func(context.Context) (int, error) { return 0, nil })
			return err
		}),
	} {
		t.Run(cause, func(t *testing.T) {
			onTheLibrary(t, func(s *stage) {
				uid := s.stalledSandbox(build)
				s.StartWorker() // a second server, which sweeps as well
				task := s.untilTaskSays(uid, tasks.StalledPrefix+s.untilStalled(uid).Cause.Code)
				assert.Equal(s, tasks.Working, task.Status())
				assert.NotContains(s, task.String("status_message"), "a bug")

				before := s.invoked(uid)
				s.cancel(uid)
				s.untilAllEnded("StallNotice")
				s.untilCleanedUp(uid)
				assert.Equal(s, before+" terminate project_task close_task", s.invoked(uid))
				assert.Len(s, s.Platform.Runtimes.Calls(deleteRoute), 1)
			})
		})
	}
}

// crashAt kills the worker, and starts another, in each of the next calls of a step, before or after its effect.
func (s *stage) crashAt(step string, times int32, afterEffect bool, begin func()) {
	reached := make(chan struct{})
	var calls atomic.Int32
	s.Around(func(ctx context.Context, in stepcall.Invocation, invoke func() stepcall.Reply) (reply stepcall.Reply) {
		if in.Step != step || calls.Add(1) > times {
			return invoke()
		}
		if afterEffect {
			reply = invoke()
		}
		reached <- struct{}{}
		<-ctx.Done()
		return reply
	})
	begin()
	for range times {
		<-reached
		s.Crash()
	}
}

func TestTheCleanUpOfAStalledRunSurvivesACrashAtEachStep(t *testing.T) {
	for _, step := range []string{"terminate", "project_task", "close_task"} {
		for _, afterEffect := range []bool{false, true} {
			t.Run(fmt.Sprint(step, " ", afterEffect), func(t *testing.T) {
				onTheLibrary(t, func(s *stage) {
					uid := s.stalledSandbox(panicking)
					s.crashAt(step, 1, afterEffect, func() { s.cancel(uid) })
					s.untilCleanedUp(uid)
				})
			})
		}
	}
}

func TestARunThatIsQuarantinedInItsCleanUpIsStillCleanedUp(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.Platform.UseSolr()
		uid := s.runningSandbox(gateway)
		s.crashAt("project_task", 5, false, func() { s.cancel(uid) })
		s.untilCleanedUp(uid)
		assert.Len(s, s.Platform.Runtimes.Calls(deleteRoute), 1, "what the run had done was done again")
	})
}

func TestTheCleanUpOfAStalledRunWaitsForTheKeyOfItsRecords(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		codec, err := durable.NewAESCodec(make([]byte, 32))
		require.NoError(s, err)
		withKey := func(p *process) { p.codec = codec }
		s.Build = withKey
		uid := s.stalledSandbox(func(*process) {})
		s.untilTaskSays(uid, tasks.StalledPrefix)
		s.cancel(uid)
		s.UntilEnded(uid, wire.Cancelled)
		assert.Len(s, s.Platform.Runtimes.Running(), 1)
		s.deploy("with the key", withKey)
		s.untilCleanedUp(uid)
	})
}

func TestALostLaunchOfAStalledRunIsFoundAndStopped(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.Platform.UseSolr()
		var uid string
		s.crashAt("launch", 1, true, func() {
			uid = s.Start(gateway, sandbox.Name, object{"user_uid": person})
			s.Build = func(p *process) { p.version = "bad"; panicking(p) }
		})
		s.untilTaskSays(uid, tasks.StalledPrefix) // It had no row yet.
		s.cancel(uid)
		s.untilCleanedUp(uid)
	})
}

func TestAStalledRunIsCleanedUpFromWhatItCarriedIntoANewHistory(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.HistoryLimit = 2
		uid := s.stalledSandbox(panicking)
		s.cancel(uid)
		s.untilCleanedUp(uid)
	})
}

func TestCancellingAStalledAgentRunReleasesItsStalledSandbox(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		uid := s.Start(scheduler, agent.Name, object{"user_uid": person})
		s.UntilWaiting(uid, "await_agent")
		s.UntilWaiting(uid+":compute", "await_expiry")
		s.deploy("bad", panicking)
		s.cancel(uid)
		s.UntilEnded(uid+":compute", wire.Cancelled)
		assert.Equal(s, 2, s.untilAllEnded("CleanUp"))
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}

func TestATaskStopsSayingStalledWhenItsRunGoesOn(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		uid := s.stalledSandbox(panicking)
		_, earlier, _ := strings.Cut(s.untilTaskSays(uid, tasks.StalledPrefix).String("status_message"), "\n")
		require.Contains(s, earlier, "is running")

		s.deploy("fixed")
		s.untilAllEnded("StallNotice")
		task, _ := s.task(uid)
		assert.Equal(s, []string{tasks.Working, earlier}, []string{task.Status(), task.String("status_message")})

		s.deploy("bad again", panicking)
		require.NoError(s, s.Signal(uid, "expiry", nil))
		s.untilTaskSays(uid, tasks.StalledPrefix)
		s.deploy("fixed again")
		s.untilAllEnded("StallNotice")
		s.taskAgrees(s.UntilEnded(uid, wire.Completed))
	})
}

func TestALateStallNeverReplacesALaterState(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.Platform.UseSolr()
		held, release, answered := make(chan struct{}), make(chan struct{}), make(chan int, 1)
		var once sync.Once
		s.Platform.Solr.Intercept(standin.SolrRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			late := false
			if strings.Contains(string(r.Content), tasks.StalledPrefix) {
				once.Do(func() { late = true })
			}
			if !late {
				return next(r)
			}
			close(held)
			select {
			case <-release:
			case <-s.Context().Done():
			}
			reply := next(r)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				noted := httptest.NewRecorder()
				reply.ServeHTTP(noted, r)
				w.WriteHeader(noted.Code)
				_, _ = w.Write(noted.Body.Bytes())
				answered <- noted.Code
			})
		})
		uid := s.stalledSandbox(panicking)
		<-held
		s.Build = nil
		s.StartWorker()
		require.NoError(s, s.Signal(uid, "pause", nil))
		paused := s.untilTaskSays(uid, "paused").String("status_message")
		close(release)
		assert.Equal(s, http.StatusConflict, <-answered)
		s.untilAllEnded("StallNotice")
		task, _ := s.task(uid)
		assert.Equal(s, paused, task.String("status_message"))
	})
}

func TestASettledRunThatIsTerminatedStillHasItsEndingDone(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.Platform.UseSolr()
		uid := s.runningSandbox(gateway)
		s.crashAt("project_task", 5, false, func() { require.NoError(s, s.Signal(uid, "expiry", nil)) })
		s.untilStalled(uid)
		require.Error(s, s.client().Cancel(s.Context(), uid, ""), "it has settled")
		require.NoError(s, s.client().Terminate(s.Context(), uid, "enough"))
		s.untilAllEnded("CleanUp")
		assert.Empty(s, s.Platform.Runtimes.Running())
		assert.True(s, s.Platform.IAM.Grants()[0].Revoked)
	})
}

func TestACleanUpAndAStallNoticeGoWithTheRunThatRetentionDeletes(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		kept := s.stalledSandbox(panicking)
		s.deploy("good", func(*process) {})
		s.untilAllEnded("StallNotice")
		gone := s.stalledSandbox(panicking)
		s.cancel(gone)
		s.untilAllEnded("CleanUp")
		s.UntilEnded(gone, wire.Cancelled)

		s.deploy("tidy", func(p *process) {
			p.retention = []durable.RetentionRule{{Workflow: sandbox.Name, Keep: time.Millisecond}}
		})
		client := s.cluster.(libraryCluster).Client()
		s.Eventually("only the notices of the open run are left", func() bool {
			page, err := client.List(s.Context(), durable.Filter{Statuses: []durable.Status{durable.Completed, durable.Cancelled}})
			require.NoError(s, err)
			if len(page.Runs) != 1 {
				return false
			}
			notice, err := client.Describe(s.Context(), page.Runs[0].UID)
			return err == nil && strings.Contains(string(notice.Input), kept)
		})
	})
}

func TestACleanUpEndsIfItsRunWasDeletedFirst(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.approvals(1)
		cleanUp := durable.Workflow[object, struct{}]{Name: "CleanUp", Queue: "approval"}
		for uid, cancel := range map[string]durable.Cancellation{"terminated": {Terminated: true}, "cancelled": {}} {
			_, err := cleanUp.Start(s.Context(), s.cluster.(libraryCluster).Client(), uid, object{"uid": "deleted", "workflow": "ApprovalWorkflow", "cancel": cancel})
			require.NoError(s, err)
		}
		assert.Equal(s, 2, s.untilAllEnded("CleanUp"))
	})
}

func TestACancelledRunThatIsTerminatedAsItsCleanUpTakesOverIsStillCleanedUp(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		var asked, overtaken atomic.Bool
		uid := s.stalledSandbox(func(p *process) {
			panicking(p)
			p.beforeWrite = func(batches []*store.Batch) error {
				for _, run := range batches[0].Inserts {
					asked.CompareAndSwap(false, run.Workflow == "CleanUp")
				}
				// From then on, only the clean-up's termination locks the run by its uid.
				for _, lock := range batches[0].Locks {
					if asked.Load() && lock.UID != "" && !strings.Contains(lock.UID, ":") && !overtaken.Swap(true) {
						assert.NoError(s, s.cluster.(libraryCluster).Client().Terminate(s.Context(), lock.UID, "enough"))
					}
				}
				return nil
			}
		})
		s.cancel(uid)
		s.untilAllEnded("CleanUp")
		require.True(s, overtaken.Load())
		assert.Empty(s, s.Platform.Runtimes.Running())
	})
}
