package environments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// BuildArguments names one build, or a version whose open builds each get a child run.
type BuildArguments struct {
	BuildUID      string `json:"build_uid,omitempty" alias:"buildUid" jsonschema:"the one build to run"`
	VersionUID    string `json:"version_uid,omitempty" alias:"versionUid" jsonschema:"without build_uid: the version whose open builds each get a child run"`
	UserUID       string `json:"user_uid,omitempty" jsonschema:"who the credits are reserved as; the build's owner by default"`
	CorrelationID string `json:"correlation_id,omitempty" alias:"correlationId"`
	Traceparent   string `json:"traceparent,omitempty"`

	UsageAccountUID string `json:"usage_account_uid,omitempty" jsonschema:"the account that spans are filed under"`
}

// Validate requires something to build.
func (a *BuildArguments) Validate() error {
	if a.BuildUID == "" && a.VersionUID == "" {
		return catalog.BadField("build_uid", "is required, unless version_uid is given")
	}
	return nil
}

func (a BuildArguments) wholeVersion() bool { return a.BuildUID == "" }

// BuildResult is the result of one build's run.
type BuildResult struct {
	BuildUID           string `json:"build_uid"`
	Variant            string `json:"variant"`
	Status             string `json:"status"`
	CacheHit           bool   `json:"cache_hit,omitempty"`
	ArtifactUID        string `json:"artifact_uid,omitempty"`
	ImmutableReference string `json:"immutable_reference,omitempty"`
	// Error is set in a VersionResult, for a build that did not succeed.
	Error *BuildError `json:"error,omitempty"`
}

// BuildError is the failure of a build's run, written with no step key if no step failed.
type BuildError struct {
	*durabletype.Error
	Step string `json:"step,omitempty"`
}

// VersionResult is the result of a whole version's run.
type VersionResult struct {
	VersionUID string        `json:"version_uid"`
	Status     string        `json:"status"`
	Builds     []BuildResult `json:"builds"`
}

// The steps whose values later steps read.
var (
	stepClaim     = catalog.StepValue[[]build]{Step: "claim_build"}
	stepCache     = catalog.StepValue[*artifact]{Step: "check_cache"}
	stepBuild     = catalog.StepValue[*artifact]{Step: "build"}
	stepAttest    = catalog.StepValue[*artifact]{Step: "attest"}
	stepSmokeTest = catalog.StepValue[[]builder.Check]{Step: "smoke_test"}
)

// BuildWorkflow is EnvironmentBuildWorkflow.
func BuildWorkflow(p *platform.Platform, settings Settings) *catalog.Entry {
	s := newSteps(p, settings)
	return catalog.Workflow[BuildArguments]{
		Name: BuildName, Queue: Queue, Heartbeat: heartbeat, AwaitsChildren: true,
		Summary: "Builds a version of an environment: one build, or a child run per variant.",
		Ready:   func(BuildArguments) error { return s.ready() },
		Steps: []catalog.Step[BuildArguments]{
			{Name: stepClaim.Step, Run: s.claim, Retry: longRetry},
			{Name: "resolve", Run: claimed(s.resolve), Retry: longRetry},
			{Name: "build_variants", Run: claimed(s.buildVariants), Retry: longRetry},
			{Name: stepCache.Step, Run: claimed(s.checkCache), Retry: longRetry},
			{Name: "reserve", Run: claimed(s.reserve), Retry: longRetry},
			{Name: stepBuild.Step, Run: claimed(s.build), Retry: longRetry},
			{Name: stepAttest.Step, Run: claimed(s.attest), Retry: longRetry},
			{Name: stepSmokeTest.Step, Run: claimed(s.smokeTest), Retry: longRetry},
			{Name: "release", Run: claimed(s.release), When: catalog.Always},
			{Name: "record_artifact", Run: claimed(s.recordArtifact), When: catalog.Always},
			{Name: "project_build", Run: claimed(s.project), When: catalog.Ending, AfterTermination: true},
		},
	}.Entry()
}

// job is a step's call, and the builds that its run took on: none if the run never got that far.
type job struct {
	*catalog.Call
	args   BuildArguments
	builds []build
}

// own is the build of a run that is not a whole version's.
func (j job) own() build { return j.builds[0] }

// childUID is the build's own uid, so that a run which Runtimes started for it is found rather than doubled.
func (j job) childUID(b build) string {
	if b.UID == j.UID {
		return b.UID + ":build" // or the run would wait for itself
	}
	return b.UID
}

func claimed(step func(context.Context, job) (catalog.Answer, error)) catalog.StepFunc[BuildArguments] {
	return func(ctx context.Context, call *catalog.Call, args BuildArguments) (catalog.Answer, error) {
		builds, err := stepClaim.Get(call)
		if err != nil {
			return catalog.Fail(err)
		}
		if args.CorrelationID != "" {
			call.Log = call.Log.With("correlation_id", args.CorrelationID)
		}
		return step(ctx, job{Call: call, args: args, builds: builds})
	}
}

// buildsOf reads the builds that the arguments name.
func (s steps) buildsOf(ctx context.Context, args BuildArguments) ([]build, error) {
	if args.wholeVersion() {
		builds, err := s.registry.builds(ctx, args.VersionUID)
		return openBuilds(builds), err
	}
	b, _, err := s.registry.inputs(ctx, args.BuildUID)
	return []build{b}, err
}

func (s steps) claim(ctx context.Context, _ *catalog.Call, args BuildArguments) (catalog.Answer, error) {
	builds, err := s.buildsOf(ctx, args)
	switch {
	case err != nil:
		return catalog.Fail(err)
	case len(builds) == 0:
		return catalog.Refuse(catalog.CodeInvalid, "version %s has no open build", args.VersionUID)
	case args.wholeVersion():
		return stepClaim.Done(builds)
	case builds[0].Status == buildCancelled:
		return catalog.Refuse(catalog.CodeCancelled, "build %s was cancelled before it began", args.BuildUID)
	case builds[0].ended():
		return catalog.Refuse(catalog.CodeInvalid, "build %s has already %s", args.BuildUID, builds[0].Status)
	}
	err = s.registry.setBuildStatus(ctx, args.BuildUID, buildStatus{Status: buildRunning})
	if isConflict(err) {
		return catalog.Fail(catalog.Transient(err)) // it has just ended, and the next attempt reads how
	} else if err != nil {
		return catalog.Fail(err)
	}
	return stepClaim.Done(builds)
}

// resolve gives the version its lock, unless it has one, and moves it on to building.
func (s steps) resolve(ctx context.Context, j job) (catalog.Answer, error) {
	v, err := s.advance(ctx, j.builds[0].VersionUID, stateResolving, nil)
	if err != nil {
		return catalog.Fail(err)
	}
	if v.LockDigest == "" {
		request, variants := v.request(builder.Resolve), v.variants()
		request.Variants = slices.Concat(variants.Required, variants.Optional)
		response, err := s.operate(ctx, j, v, request)
		if err != nil {
			return catalog.Fail(err)
		}
		// On a conflict another variant's run stored its lock first, and every variant builds from that one.
		err = s.registry.storeLock(ctx, v.UID, lock{response.Lock.Text, digest(response.Lock.Text), response.Lock.Bases})
		if err != nil && !isConflict(err) {
			return catalog.Fail(err)
		}
	}
	if v, err = s.advance(ctx, v.UID, stateBuilding, nil); err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(v.LockDigest)
}

// advance makes the legal moves that take a version towards goal, and returns it as it then stands.
func (s steps) advance(ctx context.Context, versionUID string, goal versionState, unavailable []string) (version, error) {
	var refused versionState
	for {
		v, err := s.registry.version(ctx, versionUID)
		next, ok := nextState(v.Status, goal)
		if err != nil || !ok {
			return v, err
		}
		if next == refused {
			return v, fmt.Errorf("version %s stays %s, though it was told to become %s", versionUID, v.Status, next)
		}
		// After a conflict, another build has moved it.
		if err := s.registry.moveVersion(ctx, versionUID, v.Status, next, unavailable); err != nil && !isConflict(err) {
			return v, err
		}
		refused = next
	}
}

// buildVariants is where a whole version's run ends: it starts a child per build, and waits for them all.
func (s steps) buildVariants(ctx context.Context, j job) (catalog.Answer, error) {
	if !j.args.wholeVersion() {
		return catalog.Done(nil)
	}
	result := VersionResult{VersionUID: j.args.VersionUID}
	var open []catalog.RunState
	for _, b := range j.builds {
		child, err := j.Runs.Describe(ctx, j.childUID(b))
		if errors.Is(err, durabletype.ErrNotFound) {
			args := j.args
			args.BuildUID = b.UID
			child, err = j.Runs.Start(ctx, BuildName, j.childUID(b), args)
		}
		if err != nil {
			return catalog.Fail(err)
		}
		if !child.Ended() {
			open = append(open, child)
		}
		built, _ := catalog.Decode[BuildResult](child.Result) // a build that did not succeed has none
		built.BuildUID, built.Variant, built.Status = b.UID, b.Variant, statusOf(child.Outcome).Status
		if child.Failure != nil {
			built.Error = &BuildError{Error: child.Failure, Step: child.Failure.Step}
		}
		result.Builds = append(result.Builds, built)
	}
	if len(open) > 0 {
		return catalog.Await(j.UntilOneEnds(open, s.platform.Settings.Tick))
	}
	v, err := s.registry.version(ctx, j.args.VersionUID)
	if err != nil {
		return catalog.Fail(err)
	}
	for _, built := range result.Builds {
		if v.Status == stateFailed && built.Error != nil && slices.Contains(v.variants().Required, built.Variant) {
			return catalog.Refuse(built.Error.Code, "required variant %s: %s", built.Variant, built.Error.Message)
		}
	}
	result.Status = string(v.Status)
	return catalog.Finish(result)
}

// release lets go of what the run holds: a version's children, or a build's credits.
func (s steps) release(ctx context.Context, j job) (catalog.Answer, error) {
	if !j.args.wholeVersion() {
		return catalog.Answer{}, s.closeReservation(ctx, j)
	}
	if j.Outcome.Failure == nil {
		return catalog.Done(nil)
	}
	for _, b := range j.builds {
		err := j.Runs.Cancel(ctx, j.childUID(b), j.Outcome.Failure.Message)
		if err != nil && !errors.Is(err, durabletype.ErrNotFound) && !errors.Is(err, durabletype.ErrEnded) {
			return catalog.Fail(err)
		}
	}
	return catalog.Done(nil)
}

// project writes how the run's builds ended, and moves the version to where its builds leave it.
func (s steps) project(ctx context.Context, j job) (_ catalog.Answer, err error) {
	if !stepClaim.Answered(j.Call) {
		if j.builds, err = s.buildsOf(ctx, j.args); rest.IsNotFound(err) {
			return catalog.Done(nil)
		} else if err != nil {
			return catalog.Fail(err)
		}
	}
	status := statusOf(j.Outcome)
	status.CacheHit = cacheHit(j)
	for _, b := range j.builds {
		if j.args.wholeVersion() {
			if _, err := j.Runs.Describe(ctx, j.childUID(b)); err == nil {
				continue // its own run speaks for it
			} else if !errors.Is(err, durabletype.ErrNotFound) {
				return catalog.Fail(err)
			}
		}
		if err := s.registry.setBuildStatus(ctx, b.UID, status); err != nil && !isConflict(err) {
			return catalog.Fail(err)
		}
	}
	if len(j.builds) == 0 {
		return catalog.Done(nil)
	}
	return catalog.Answer{}, s.settleVersion(ctx, j.builds[0].VersionUID)
}

// settleVersion runs after a build's status is written, so the last build to end sees that all have.
func (s steps) settleVersion(ctx context.Context, versionUID string) error {
	builds, err := s.registry.builds(ctx, versionUID)
	if err != nil {
		return err
	}
	v, err := s.registry.version(ctx, versionUID)
	if err != nil || v.Status == stateDraft {
		return err // nothing began, and the draft can still be edited
	}
	outcome, unavailable, decided := outcomeOf(v.variants(), builds)
	if v.Status == stateResolving && len(openBuilds(builds)) == 0 {
		outcome, decided = stateFailed, true // nobody is left to resolve it
	}
	if decided {
		_, err = s.advance(ctx, versionUID, outcome, unavailable)
	}
	return err
}

func statusOf(outcome catalog.Outcome) buildStatus {
	if outcome.Failure == nil {
		return buildStatus{Status: buildSucceeded}
	}
	if outcome.Status == durabletype.Cancelled {
		return buildStatus{Status: buildCancelled, ErrorDetail: outcome.Failure.Message}
	}
	code := outcome.Failure.Code
	if !strings.HasPrefix(code, "DL_ENV_") {
		code = builder.CodeProviderError // the fault is the platform's, and the owner may retry
	}
	return buildStatus{Status: buildFailed, ErrorCode: code, ErrorDetail: outcome.Failure.Message, Retryable: builder.Retryable(code)}
}

func (s steps) actor(j job) platform.Actor {
	return platform.Actor{RunUID: j.UID, UserUID: cmp.Or(j.args.UserUID, j.own().OwnerUID)}
}
