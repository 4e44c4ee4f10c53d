package evals

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	"github.com/datalayer/datalayer-durable/catalog/workflows/tasks"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

const (
	launchWait = 10 * time.Minute
	// releaseWait bounds how long the projection waits for the sandboxes to stop. They stop whether it waits or not.
	releaseWait = time.Minute
)

// slot is one sandbox of the pool.
type slot struct {
	Number      int     `json:"number"`
	RuntimeName string  `json:"runtime_name"`
	Ingress     string  `json:"ingress"`
	BurningRate float64 `json:"burning_rate"`
}

// pool is the state of launch_pool, and its value.
type pool struct {
	Deadline time.Time `json:"deadline"`
	Slots    []slot    `json:"slots"`
	// Dropped says why each of the others is missing, by number.
	Dropped map[int]string `json:"dropped,omitempty"`
}

func (p pool) has(number int) bool {
	return slices.ContainsFunc(p.Slots, func(s slot) bool { return s.Number == number })
}

// width is how many tasks may run at a time.
func (d definition) width() int {
	if d.Subject.Kind == kindAgentspec {
		return d.poolSize()
	}
	return min(d.Config.Concurrency, len(d.Cases))
}

func (d definition) poolSize() int {
	if d.Subject.Kind != kindAgentspec {
		return 0
	}
	return min(cmp.Or(d.Config.Slots, d.Config.Concurrency), len(d.Cases))
}

func (d definition) slotRun(number int) string { return fmt.Sprintf("%s:slot-%d", d.RunUID, number) }

// slotName is how ai-agents tells which run a sandbox belongs to.
func (d definition) slotName(number int) string {
	return fmt.Sprintf("benchmark-%s-slot-%d", d.RunUID, number)
}

func (e *evaluation) launchPool(ctx context.Context) (catalog.Answer, error) {
	state, err := catalog.StateOf[pool](e.Call)
	if err != nil {
		return catalog.Fail(err)
	}
	if state.Deadline.IsZero() {
		if err := e.publish(ctx, statusProvisioning, Progress{Total: len(e.Cases)}); err != nil {
			return catalog.Fail(err)
		}
		if e.poolSize() == 0 {
			return stepPool.Done(state)
		}
		for number := range e.poolSize() {
			if err := e.startSlot(ctx, number); err != nil {
				return catalog.Fail(err)
			}
		}
		state.Deadline = time.Now().Add(min(launchWait, e.Config.reservation()))
		if err := e.Save(ctx, state); err != nil {
			return catalog.Fail(err)
		}
	}
	if err := e.inspectPool(ctx, &state); err != nil {
		return catalog.Fail(err)
	}
	if len(state.Slots)+len(state.Dropped) < e.poolSize() {
		return catalog.Await(catalog.Wait{For: e.p.Settings.Tick, State: state})
	}
	return stepPool.Done(state)
}

func (e *evaluation) startSlot(ctx context.Context, number int) error {
	launch := platform.Launch{Environment: e.Config.Environment, GivenName: e.slotName(number), AgentSpecID: e.Subject.Ref}
	if e.Dataset.SourceUID != "" {
		// An attachment is made for a sandbox before there is one, so the sandbox's uid is ours to choose.
		sandboxUID := derivedULID(e.slotRun(number))
		attachmentUID, err := e.attachDataset(ctx, e.slotRun(number), sandboxUID)
		if err != nil {
			return err
		}
		launch.RuntimeName, launch.ContentAttachmentUIDs = "runtime-"+sandboxUID, []string{attachmentUID}
	}
	// A start that a cancel cut short could commit after release_pool had found nothing to release.
	_, err := e.Runs.Start(context.WithoutCancel(ctx), sandbox.Name, e.slotRun(number), sandbox.Arguments{
		Owner: tasks.Owner{UserUID: e.actor.UserUID}, Launch: launch, TTL: catalog.Seconds(e.Config.reservation().Seconds()),
	})
	return err
}

// derivedULID has the form of a ULID, and is the same for the same key.
func derivedULID(key string) string {
	sum := sha256.Sum256([]byte(key))
	return "01" + base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").EncodeToString(sum[:15])
}

func (e *evaluation) attachDataset(ctx context.Context, key, sandboxUID string) (string, error) {
	body := map[string]any{
		"source_uid": e.Dataset.SourceUID, "sandbox_uid": sandboxUID, "sandbox_provider": "datalayer", "mode": "ro", "required": true,
	}
	if e.Dataset.RevisionUID != "" {
		body["revision_uid"] = e.Dataset.RevisionUID
	}
	var attachment struct {
		UID string `json:"uid"`
	}
	err := e.p.Contents.Do(ctx, rest.Request{
		Method: http.MethodPost, Path: "/attachments", Header: http.Header{"Idempotency-Key": {key}}, JSON: body, As: e.as, Repeatable: true,
	}, &attachment)
	return attachment.UID, err
}

// inspectPool moves each undecided slot to the usable or the dropped, if it can be told yet.
func (e *evaluation) inspectPool(ctx context.Context, state *pool) error {
	runtimes, err := e.p.Runtimes.List(ctx, e.as)
	if err != nil {
		return err
	}
	if state.Dropped == nil {
		state.Dropped = map[int]string{}
	}
	for number := range e.poolSize() {
		if state.has(number) || state.Dropped[number] != "" {
			continue
		}
		child, err := e.Runs.Describe(ctx, e.slotRun(number))
		if err != nil {
			return err
		}
		i := slices.IndexFunc(runtimes, func(r platform.Runtime) bool { return r.GivenName == e.slotName(number) && r.Ingress != "" })
		switch {
		case child.Failure != nil:
			state.Dropped[number] = child.Failure.Message
		case child.Ended():
			state.Dropped[number] = "its sandbox ended before it was used"
		case i >= 0 && e.p.AgentServer(runtimes[i].Ingress).Up(ctx):
			state.Slots = append(state.Slots, slot{number, runtimes[i].Name, runtimes[i].Ingress, runtimes[i].BurningRate})
		case time.Now().After(state.Deadline):
			state.Dropped[number] = "its sandbox did not come up in time"
			if err := e.abandonSlot(ctx, number); err != nil {
				return err
			}
		}
	}
	return nil
}

// abandonSlot cancels rather than signals, so that a sandbox whose run is still queued is never launched.
func (e *evaluation) abandonSlot(ctx context.Context, number int) error {
	return unlessOver(e.Runs.Cancel(ctx, e.slotRun(number), "benchmark run "+e.RunUID+" no longer needs it"))
}

func (e *evaluation) expireSlot(ctx context.Context, number int) error {
	expire := sandbox.Expire{Reason: "benchmark run " + e.RunUID + " is done with it"}
	return unlessOver(e.Runs.Signal(ctx, e.slotRun(number), sandbox.Expiry.Name, expire, "release-"+e.slotRun(number)))
}

func unlessOver(err error) error {
	if errors.Is(err, durabletype.ErrNotFound) || errors.Is(err, durabletype.ErrEnded) {
		return nil
	}
	return err
}

// releasePool stops whatever compute the run may have started, however far it got.
func (e *evaluation) releasePool(ctx context.Context) (catalog.Answer, error) {
	if e.Subject.Kind == kindTeam && !stepCases.Answered(e.Call) {
		return catalog.Answer{}, e.cancelExecutions(ctx)
	}
	launched, poolErr := stepPool.Get(e.Call)
	deadline, stateErr := catalog.StateOf[time.Time](e.Call)
	if err := errors.Join(poolErr, stateErr); err != nil {
		return catalog.Fail(err)
	}
	if deadline.IsZero() {
		deadline = time.Now().Add(releaseWait)
		for number := range e.poolSize() {
			release := e.abandonSlot
			if launched.has(number) {
				release = e.expireSlot
			}
			if err := release(ctx, number); err != nil {
				return catalog.Fail(err)
			}
		}
	}
	for number := range e.poolSize() {
		child, err := e.Runs.Describe(ctx, e.slotRun(number))
		if unlessOver(err) != nil {
			return catalog.Fail(err)
		}
		if err == nil && !child.Ended() && !e.Woke.Deadline {
			wait := e.UntilOneEnds([]catalog.RunState{child}, e.p.Settings.Tick)
			wait.Until, wait.State = deadline, deadline
			return catalog.Await(wait)
		}
	}
	return catalog.Done(nil)
}
