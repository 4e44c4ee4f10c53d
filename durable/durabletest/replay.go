package durabletest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine"
	"github.com/datalayer/datalayer-durable/engine/exec"
	"github.com/datalayer/datalayer-durable/engine/memory"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// LoadHistory reads a file that holds the JSON of what [durable.Client.Export] returned.
func LoadHistory(t testing.TB, path string) *durable.History {
	t.Helper()
	var history durable.History
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &history)
	}
	if err != nil {
		t.Fatalf("durabletest: read the history in %s: %v", path, err)
	}
	return &history
}

// Replay runs the Env's code against an exported history, apart from the Env's own runs. It returns
// an error if the code can't read a record, never reaches one, or ends an ended run otherwise.
//
// No step's function is called. A step that the history lacks stops its branch, unless it has a stub:
// stub the steps that you have added on purpose.
func (e *Env) Replay(history *durable.History) error { return e.replay(history, e.stubOf) }

// replayAll replays each of the Env's runs.
func (e *Env) replayAll() error {
	const maxReported = 5
	var faults []error
	for filter := (durable.Filter{}); ; {
		page, err := e.Client.List(context.Background(), filter)
		if err != nil {
			return err
		}
		for _, run := range page.Runs {
			history, err := e.Client.Export(context.Background(), run.UID)
			if err == nil && history.Begun {
				err = e.replay(history, func(string) stepFunc { return nil })
			}
			if err != nil && len(faults) < maxReported {
				faults = append(faults, err)
			}
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return errors.Join(faults...)
		}
	}
}

func (e *Env) replay(history *durable.History, stubOf func(step string) stepFunc) error {
	switch {
	case history == nil || history.UID == "" || history.Input == "":
		return errors.New("the history did not come from Client.Export")
	case !slices.ContainsFunc(e.config.Workflows, func(h durable.Handler) bool { return h.Name == history.Workflow }):
		return fmt.Errorf("run %s is of %s, which is not in Config.Workflows", history.UID, history.Workflow)
	case !history.Begun:
		return nil
	}
	imported, r := memory.New(), &replay{history: history, stubOf: stubOf, reached: map[durabletype.Key]bool{}}
	imported.Import(history)
	client, err := newClient(imported, durable.Config{
		Workflows: e.config.Workflows, Queues: map[string]durable.Queue{history.Queue: {}}, Logger: slog.New(slog.DiscardHandler),
	}, nil, func(options *engine.WorkerOptions) {
		options.Executions.Tracer, options.Executions.Intercept = r, r.intercept
	})
	if err != nil {
		return err
	}
	defer stop(client)
	synctest.Wait()
	replayed, err := client.Export(context.Background(), history.UID)
	if err != nil {
		return err
	}
	if faults := r.compare(replayed); len(faults) > 0 {
		return fmt.Errorf("run %s of %s: %s", history.UID, history.Workflow, strings.Join(faults, "; "))
	}
	return nil
}

// replay follows the code through one history.
type replay struct {
	history *durable.History
	stubOf  func(step string) stepFunc

	mu      sync.Mutex
	reached map[durabletype.Key]bool
	// cutShort holds the branches that ended with their parent. How far those get is a matter of timing.
	cutShort []string
	// stoppedAt holds the steps that have neither a record nor a stub.
	stoppedAt []string
}

func (r *replay) Reached(uid string, operation durabletype.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if uid == r.history.UID {
		r.reached[operation] = true
	}
}

func (r *replay) CutShort(uid, branch string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if uid == r.history.UID {
		r.cutShort = append(r.cutShort, branch)
	}
}

func (r *replay) intercept(ctx context.Context, step string, _ stepFunc) (any, error) {
	if stub := r.stubOf(step); stub != nil {
		return stub(ctx)
	}
	r.mu.Lock()
	r.stoppedAt = append(r.stoppedAt, step)
	r.mu.Unlock()
	<-ctx.Done()
	return nil, context.Cause(ctx)
}

// compare says how the replayed run differs from the recorded one.
func (r *replay) compare(replayed *durable.History) (faults []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was, is := endingOf(r.history), endingOf(replayed)
	if is.resumable {
		return []string{is.text}
	}
	if missed := r.unreached(); len(missed) > 0 {
		faults = append(faults, "the code never reached the recorded "+strings.Join(missed, ", "))
	}
	switch ended := r.history.Status.Ended() && !was.resumable; {
	case replayed.Status.Ended():
		if ended && was != is {
			faults = append(faults, fmt.Sprintf("it had %.300s, and now has %.300s", was.text, is.text))
		}
	case !ended && len(faults) == 0:
	case len(r.stoppedAt) > 0:
		faults = append(faults, fmt.Sprintf("it would run step %s, which the history lacks", r.stoppedAt[0]))
	default:
		faults = append(faults, "it now waits for something that the history lacks")
	}
	return faults
}

// unreached names the first few recorded operations that the code did not come to.
func (r *replay) unreached() (missed []string) {
	const maxNamed = 3
	for _, record := range r.history.Records {
		if r.reached[record.Key] || record.Kind == durabletype.KindCut || exec.IsPatch(record.Key) || slices.ContainsFunc(r.cutShort, record.Within) {
			continue
		}
		if name := describe(record.Key); !slices.Contains(missed, name) {
			missed = append(missed, name)
		}
		if len(missed) == maxNamed {
			break
		}
	}
	return missed
}

// ending is what a replay must repeat of a run's outcome. A panic's stack is no part of it.
type ending struct {
	text string
	// resumable is set if the engine stopped the run, and its function did not end it.
	resumable bool
}

func endingOf(history *durable.History) ending {
	if history.Failure == "" {
		return ending{text: "completed with " + string(history.Value)}
	}
	failure := &durable.Error{}
	_ = json.Unmarshal([]byte(history.Failure), failure) // What doesn't decode shows as a bare error.
	// A parent may pass on the error of a child that was stopped.
	inherited := slices.ContainsFunc(history.Records, func(record store.Record) bool {
		return record.Message != 0 && strings.Contains(string(record.Failure), failure.Code)
	})
	return ending{
		text:      fmt.Sprintf("%s with %s (%v)", history.Status, cmp.Or(failure.Code, durable.ErrFailed.Code), failure),
		resumable: !inherited && (errors.Is(failure, durable.ErrMismatch) || errors.Is(failure, durable.ErrQuarantined)),
	}
}
