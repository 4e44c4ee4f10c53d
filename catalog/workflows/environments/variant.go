package environments

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
)

const (
	// providerAttempts is how often an operation is tried while the builder blames its provider.
	providerAttempts = 3
	// buildBurningRate is the assumed price of building, in credits a second: that of a small sandbox.
	buildBurningRate = 0.0008
)

// operate asks the builder about a version, and sends what it logs to the log of the job's first build.
func (s steps) operate(ctx context.Context, j job, v version, request builder.Request) (response builder.Response, err error) {
	if request.Operation == builder.Resolve || request.Operation == builder.Build {
		if request.Secrets, err = s.buildSecrets(ctx, v); err != nil {
			return response, err
		}
	}
	log := &buildLog{registry: s.registry, buildUID: j.builds[0].UID}
	defer log.follow(ctx, s.platform.Settings.Tick, j.Log)()

	fmt.Fprintf(log, "==> %s\n", request.Operation)
	response, err = s.ask(ctx, request, log)
	if err != nil {
		fmt.Fprintf(log, "\n==> %s stopped: %v\n", request.Operation, err)
	}
	if failedWith(err, builder.CodeProviderError) && j.Attempt < providerAttempts {
		err = catalog.Transient(err)
	}
	return response, err
}

// operateOn asks about the job's own build. The version is read afresh, to keep its lock out of the run's history.
func (s steps) operateOn(ctx context.Context, j job, operation builder.Operation, made *builder.Artifact) (version, builder.Response, error) {
	b, v, err := s.registry.inputs(ctx, j.own().UID)
	if err != nil {
		return v, builder.Response{}, err
	}
	if b.Status == buildCancelled {
		return v, builder.Response{}, catalog.Refusal(catalog.CodeCancelled, "build %s was cancelled in Runtimes", b.UID)
	}
	request := v.request(operation)
	request.BuildUID, request.Variant, request.Region = b.UID, b.Variant, b.Region
	request.ResolvedBase, request.Artifact = v.ResolvedBases[b.Variant], made
	response, err := s.operate(ctx, j, v, request)
	return v, response, err
}

// checkCache answers an artifact of the owner's that can stand in for the build, if its provider still has it.
func (s steps) checkCache(ctx context.Context, j job) (catalog.Answer, error) {
	b, v, err := s.registry.inputs(ctx, j.own().UID)
	if err != nil || b.Force {
		return catalog.Answer{}, err
	}
	cached, err := s.registry.cached(ctx, b.OwnerUID, v.cacheKey(b))
	if err != nil {
		return catalog.Fail(err)
	}
	for _, candidate := range cached.Items {
		if candidate.Status != artifactReady || candidate.CacheKey != v.cacheKey(b) {
			continue
		}
		candidate.OwnerUID = b.OwnerUID
		response, err := s.ask(ctx, candidate.request(builder.Exists), io.Discard)
		if ctx.Err() != nil {
			return catalog.Fail(context.Cause(ctx))
		}
		if err == nil && *response.Exists {
			return stepCache.Done(&candidate)
		}
	}
	return catalog.Done(nil)
}

func cacheHit(j job) bool {
	hit, _ := stepCache.Get(j.Call)
	return hit != nil
}

// artifactSoFar is the build's artifact as the latest step left it. It is nil before there is one.
func artifactSoFar(j job) (*artifact, error) {
	for _, step := range []catalog.StepValue[*artifact]{stepAttest, stepBuild, stepCache} {
		if made, err := step.Get(j.Call); made != nil || err != nil {
			return made, err
		}
	}
	return nil, nil
}

func (s steps) holdsCredits(j job) bool {
	return len(j.builds) > 0 && j.own().Variant == ownVariant && !cacheHit(j) && s.platform.IAM.Usable()
}

func reservationID(b build) string { return "environment-build:" + b.UID }

func (s steps) reserve(ctx context.Context, j job) (catalog.Answer, error) {
	if !s.holdsCredits(j) {
		return catalog.Done(nil)
	}
	reservation := platform.Reservation{
		ID: reservationID(j.own()), Credits: buildBurningRate * s.program.Timeout.Seconds(),
		Resource: j.own().UID, ResourceType: "environment-build",
	}
	// A cancel must not let release come before the reservation that it is to close.
	err := s.platform.IAM.OpenReservation(context.WithoutCancel(ctx), s.platform.As(s.actor(j)), reservation)
	if isConflict(err) {
		return catalog.Refuse(builder.CodeQuotaExceeded, "no credits could be reserved for the build: %v", err)
	} else if err != nil {
		return catalog.Fail(err)
	}
	return catalog.Done(reservation.ID)
}

// closeReservation doesn't ask whether reserve answered: it may have been interrupted after IAM took the call.
func (s steps) closeReservation(ctx context.Context, j job) error {
	if !s.holdsCredits(j) {
		return nil
	}
	defer s.platform.Credentials.Forget(s.actor(j))
	return s.platform.IAM.CloseReservation(ctx, s.platform.As(s.actor(j)), reservationID(j.own()))
}

func (s steps) build(ctx context.Context, j job) (catalog.Answer, error) {
	if cacheHit(j) {
		return catalog.Done(nil)
	}
	v, response, err := s.operateOn(ctx, j, builder.Build, nil)
	if err != nil {
		return catalog.Fail(err)
	}
	b, made := j.own(), response.Artifact
	return stepBuild.Done(&artifact{
		OwnerUID: b.OwnerUID, Variant: b.Variant, Region: b.Region, LockDigest: v.LockDigest, CacheKey: v.cacheKey(b),
		ImmutableReference: made.ImmutableReference, ProviderArtifactID: made.ProviderArtifactID,
		ContractVersion: made.ContractVersion, Architecture: made.Architecture, SizeBytes: made.SizeBytes,
	})
}

// attest runs for a cached artifact too, since a scan finds more as time passes.
func (s steps) attest(ctx context.Context, j job) (catalog.Answer, error) {
	made, err := artifactSoFar(j)
	if err != nil {
		return catalog.Fail(err)
	}
	_, response, err := s.operateOn(ctx, j, builder.Attest, made.built())
	if err != nil {
		return catalog.Fail(err)
	}
	attested := response.Attestation
	made.ScanSummary, made.SBOMRef = attested.ScanSummary, attested.SBOMRef
	made.ProvenanceRef, made.SignatureRef = attested.ProvenanceRef, attested.SignatureRef
	return stepAttest.Done(made)
}

func (s steps) smokeTest(ctx context.Context, j job) (catalog.Answer, error) {
	made, err := artifactSoFar(j)
	if err != nil {
		return catalog.Fail(err)
	}
	v, response, err := s.operateOn(ctx, j, builder.SmokeTest, made.built())
	if err != nil {
		return catalog.Fail(err)
	}
	var failed []string
	for _, check := range response.Validation.Checks {
		if !check.Passed && !check.Advisory {
			failed = append(failed, strings.TrimSuffix(check.Name+": "+check.Detail, ": "))
		}
	}
	if len(failed) > 0 {
		return catalog.Refuse(builder.CodeSmokeTestFailed, "%s", clip(strings.Join(failed, "; ")))
	}
	if err := s.reportPackages(ctx, v.UID, made.Variant, response.Validation.Packages); err != nil {
		return catalog.Fail(err)
	}
	return stepSmokeTest.Done(response.Validation.Checks)
}

// reportPackages refuses a variant that installed other versions than another variant did from the same lock.
func (s steps) reportPackages(ctx context.Context, versionUID, variant string, packages map[string]string) error {
	if len(packages) == 0 {
		return nil
	}
	v, err := s.registry.version(ctx, versionUID)
	if err != nil {
		return err
	}
	for _, other := range slices.Sorted(maps.Keys(v.PackageReport)) {
		for _, name := range slices.Sorted(maps.Keys(packages)) {
			if theirs, ok := v.PackageReport[other][name]; ok && other != variant && theirs != packages[name] {
				return catalog.Refusal(builder.CodeSmokeTestFailed, "%s is %s on %s and %s on %s", name, packages[name], variant, theirs, other)
			}
		}
	}
	if err = s.registry.reportPackages(ctx, versionUID, variant, packages); isConflict(err) {
		return catalog.Transient(err) // another variant has just reported, and the next attempt compares with it
	}
	return err
}

// recordArtifact also records one that failed its checks, or retention would never learn of it.
func (s steps) recordArtifact(ctx context.Context, j job) (catalog.Answer, error) {
	made, err := artifactSoFar(j)
	usable := stepSmokeTest.Answered(j.Call) && j.Outcome.Failure == nil
	if made == nil || (cacheHit(j) && !usable) {
		return catalog.Answer{}, err
	}
	b := j.own()
	made.UID, made.BuildUID, made.VersionUID, made.Status = "", b.UID, b.VersionUID, artifactFailed
	if usable {
		made.Status = artifactReady
	}
	stored, err := s.registry.recordArtifact(ctx, *made)
	if err != nil || !usable {
		return catalog.Answer{}, err
	}
	return catalog.Result(BuildResult{
		BuildUID: b.UID, Variant: b.Variant, Status: buildSucceeded, CacheHit: cacheHit(j),
		ArtifactUID: stored.UID, ImmutableReference: made.ImmutableReference,
	})
}
