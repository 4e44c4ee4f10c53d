package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/internal/telemetry/sandboxattr"
)

// Launched is the runtime that the run holds.
type Launched struct {
	RuntimeName string    `json:"runtime_name"`
	RuntimeUID  string    `json:"runtime_uid"`
	GivenName   string    `json:"given_name"`
	ExpiredAt   time.Time `json:"expired_at,omitzero"`
}

type reservation struct {
	Credits float64 `json:"credits_limit"`
	// Namesakes had the given name before the launch, and must never be taken for it.
	Namesakes []string `json:"namesakes,omitempty"`
}

func (a Arguments) request(uid string) platform.Launch {
	launch := a.Launch
	launch.Type = cmp.Or(launch.Type, "notebook")
	launch.Environment.Name = cmp.Or(launch.Environment.Name, defaultEnvironment)
	launch.GivenName = cmp.Or(launch.GivenName, GivenName(uid))
	return launch
}

func (s steps) reserve(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	as, launch := s.p.As(args.Actor(call)), args.request(call.UID)
	reserved := reservation{Credits: launch.CreditsLimit}
	if reserved.Credits == 0 {
		rates, err := s.p.Runtimes.BurningRates(ctx, as)
		if err != nil {
			return catalog.Fail(err)
		}
		rate, ok := rates[launch.Environment.Name]
		if !ok {
			return catalog.Refuse(CodeLaunchFailed, "Runtimes lists no environment %q; check the name, or give credits_limit", launch.Environment.Name)
		}
		reserved.Credits = rate * float64(cmp.Or(args.TTL, defaultLife))
	}
	runtimes, err := s.p.Runtimes.List(ctx, as)
	if err != nil {
		return catalog.Fail(err)
	}
	for _, runtime := range runtimes {
		if runtime.GivenName == launch.GivenName {
			reserved.Namesakes = append(reserved.Namesakes, runtime.Name)
		}
	}
	return stepReserve.Done(reserved)
}

func (s steps) launch(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	reserved, err := stepReserve.Get(call)
	if err != nil || call.Outcome.Status != "" {
		return catalog.Answer{}, err
	}
	launch := args.request(call.UID)
	launch.CreditsLimit = reserved.Credits
	runtime, err := s.p.Runtimes.Create(ctx, s.p.As(args.Actor(call)), launch)
	switch {
	case err == nil:
		return launched(ctx, runtime, launch)
	case catalog.IsFinal(err):
		return catalog.Refuse(CodeLaunchFailed, "%v", err)
	case didNothing(err):
		return catalog.NotAttempted(err)
	default:
		call.Log.Warn("the outcome of the launch is unknown, so the runtime is looked for by name", "error", err)
		return catalog.Await(catalog.Wait{For: s.p.Settings.Tick})
	}
}

// didNothing is true of Runtimes' own 503, which means no capacity. A proxy's 5xx says nothing either way.
func didNothing(err error) bool {
	if _, ok := errors.AsType[*rest.CredentialError](err); ok {
		return true
	}
	failed, ok := errors.AsType[*rest.Error](err)
	return ok && (failed.NotHandled() || failed.Status == http.StatusServiceUnavailable && json.Valid(failed.Body))
}

// searchTicks is how long a launch that may still be under way is looked for: two minutes, at the usual tick.
const searchTicks = 60

// findLaunch adopts the runtime of a launch whose answer was lost. It never launches again.
func (s steps) findLaunch(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	reserved, err := stepReserve.Get(call)
	if err != nil || call.Outcome.Status != "" {
		return catalog.Answer{}, err
	}
	searched, err := catalog.StateOf[int](call)
	if err != nil {
		return catalog.Fail(err)
	}
	launch := args.request(call.UID)
	isOurs := func(runtime platform.Runtime) bool {
		return runtime.GivenName == launch.GivenName && !slices.Contains(reserved.Namesakes, runtime.Name)
	}
	actor := args.Actor(call)
	runtime, err := s.p.Runtimes.Find(ctx, s.p.As(actor), isOurs)
	if catalog.IsFinal(err) && actor.GrantUID != "" {
		// A grant that has ended must not leave the runtime unfound, and so running.
		actor.GrantUID = ""
		runtime, err = s.p.Runtimes.Find(ctx, s.p.As(actor), isOurs)
	}
	ticks := min(searched+1, 15)
	switch {
	case err == nil:
		return launched(ctx, runtime, launch)
	case catalog.IsFinal(err):
		return catalog.Refuse(catalog.CodeMayHaveRun, "runtime %q may have been launched, and cannot be looked for: %v", launch.GivenName, err)
	case !errors.Is(err, platform.ErrNoRuntime):
		call.Log.Warn("the launch cannot be looked for yet", "error", err)
	case searched >= searchTicks:
		return catalog.Refuse(catalog.CodeMayHaveRun, "the outcome of the launch was lost, and Runtimes never listed %q", launch.GivenName)
	}
	return catalog.Await(catalog.Wait{For: time.Duration(ticks) * s.p.Settings.Tick, State: searched + ticks})
}

func launched(ctx context.Context, runtime platform.Runtime, launch platform.Launch) (catalog.Answer, error) {
	sandboxattr.Set(ctx, runtime.Name)
	return stepLaunch.Done(Launched{
		RuntimeName: runtime.Name, RuntimeUID: runtime.UID, GivenName: launch.GivenName, ExpiredAt: runtime.ExpiredAt.Time,
	})
}
