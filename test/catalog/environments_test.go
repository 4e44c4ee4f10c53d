package catalog_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments/builder"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// envStage is a stage with a registry and a builder.
type envStage struct {
	*stage
	registry *standin.Environments
	builder  standin.Builder
	settings environments.Settings
}

func newEnvStage(s *stage) *envStage {
	e := &envStage{stage: s, registry: s.Platform.AddEnvironments(), builder: standin.NewBuilder(s)}
	e.settings.Builder = e.builder.Path
	s.Configure = func(settings *workflows.Settings) { settings.Environments = e.settings }
	return e
}

// queue makes a version that requires datalayer and has the other variants as options, and a build of each.
func (e *envStage) queue(optional ...string) (version string, builds []string) {
	version = e.registry.AddVersion(object{
		"buildSecrets":  []object{{"id": "dlsec_1"}},
		"compatibility": object{"variants": object{"required": []string{"datalayer"}, "optional": optional}},
	})
	for _, variant := range append([]string{"datalayer"}, optional...) {
		builds = append(builds, e.registry.AddBuild(standin.EnvironmentBuild{VersionUID: version, Variant: variant}))
	}
	return version, builds
}

func (e *envStage) startBuild(uid string) string {
	return e.Start("runtimes", environments.BuildName, object{"build_uid": uid})
}

func (e *envStage) startVersion(uid string) string {
	return e.Start("runtimes", environments.BuildName, object{"version_uid": uid})
}

func (e *envStage) built(build string) environments.BuildResult {
	e.Helper()
	return decoded[environments.BuildResult](e, e.UntilEnded(e.startBuild(build), wire.Completed).Result)
}

func TestEnvironmentBuildSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, func(s *stage) play {
		e := newEnvStage(s)
		version, builds := e.queue()
		return play{
			Caller: "runtimes", Workflow: environments.BuildName, Arguments: object{"build_uid": builds[0]},
			Check: func(run wire.Run) {
				build, artifacts := e.registry.Build(builds[0]), e.registry.Artifacts("buildUid", builds[0])
				s.holdsNoSecret("the build's log", build.Log())
				assert.Equal(s, e.builder.Has(builds[0]), len(artifacts) == 1, "what the provider holds is on record")
				if run.Status == wire.Completed {
					assert.Equal(s, []any{"succeeded", "ready", "ready"}, []any{build.Status, e.registry.Version(version).Status, artifacts[0]["status"]})
				} else {
					assert.Equal(s, "cancelled", build.Status)
					assert.Contains(s, []string{"draft", "failed"}, e.registry.Version(version).Status)
				}
			},
		}
	})
}

func TestEnvironmentVersionSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, func(s *stage) play {
		e := newEnvStage(s)
		version, builds := e.queue("e2b")
		return play{
			Caller: "runtimes", Workflow: environments.BuildName, Arguments: object{"version_uid": version},
			Check: func(run wire.Run) {
				for _, build := range builds {
					assert.Contains(s, []string{"succeeded", "cancelled"}, e.registry.Build(build).Status)
				}
				if status := e.registry.Version(version).Status; run.Status == wire.Completed {
					assert.Equal(s, "ready", status)
				} else {
					assert.Contains(s, []string{"draft", "failed", "partially_ready", "ready"}, status)
				}
				assert.LessOrEqual(s, len(e.builder.Requests("resolve")), 1)
			},
		}
	})
}

func TestEnvironmentVersionBuildsAChildPerVariantAndTakesABackfill(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue("e2b", "modal")
		e.builder.Hook("build", `[ "$variant" != modal ] || refuse DL_ENV_BUILD_FAILED "no wheel"`)

		result := decoded[environments.VersionResult](s, s.UntilEnded(e.startVersion(version), wire.Completed).Result)
		assert.Equal(s, "partially_ready", result.Status)
		assert.Equal(s, "image@"+builds[1], result.Builds[1].ImmutableReference)
		assert.Equal(s, builder.CodeBuildFailed, result.Builds[2].Error.Code)
		s.UntilEnded(builds[0], wire.Completed)
		assert.Equal(s, standin.BuildStatus{Status: "failed", ErrorCode: builder.CodeBuildFailed, ErrorDetail: "no wheel"}, e.registry.Build(builds[2]).BuildStatus)
		assert.Equal(s, []string{"modal"}, e.registry.Version(version).Unavailable)
		assert.Equal(s, "signed", e.registry.Artifacts("buildUid", builds[0])[0]["signatureRef"])
		assert.Len(s, s.Platform.IAM.Calls("POST /usage/reservations"), 1, "only a datalayer build holds credits")

		for _, line := range e.builder.Requests("build") {
			request := decoded[builder.Request](s, []byte(line))
			assert.Equal(s, "words==1.0", request.LockText)
			assert.Equal(s, e.registry.BuildSecret, request.Secrets["dlsec_1"])
			assert.Equal(s, request.Variant != "datalayer", request.Provider["PROVIDER_KEY"] == e.registry.ProviderSecret)
		}
		assert.Contains(s, e.registry.Build(builds[1]).Log(), `"provider":{"PROVIDER_KEY":"[redacted]"}`)

		e.builder.Hook("build", "")
		e.built(e.registry.AddBuild(standin.EnvironmentBuild{VersionUID: version, Variant: "modal"}))
		assert.Equal(s, []string{"resolving", "resolved", "building", "validating", "partially_ready", "ready"}, e.registry.Version(version).History)
		assert.Len(s, e.builder.Requests("resolve"), 1)
	})
}

func TestEnvironmentVersionMayBeStartedUnderTheUIDOfItsBuild(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue()
		_, err := s.TryStart("runtimes", environments.BuildName, builds[0], object{"version_uid": version})
		require.NoError(s, err)
		s.UntilEnded(builds[0], wire.Completed)
		assert.Equal(s, "ready", e.registry.Version(version).Status)
	})
}

func TestEnvironmentBuildsStartedApartShareOneLock(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue("e2b")
		// Each waits until both are resolving, and then answers a lock of its own.
		e.builder.Hook("resolve", `until [ "$(wc -l <requests-resolve)" -ge 2 ]; do sleep 0.01; done; echo "{\"lock\":{\"text\":\"lock $$\"}}"; exit`)
		for _, run := range []string{e.startBuild(builds[0]), e.startBuild(builds[1])} {
			s.UntilEnded(run, wire.Completed)
		}
		for _, line := range e.builder.Requests("build") {
			assert.Equal(s, e.registry.Version(version).LockText, decoded[builder.Request](s, []byte(line)).LockText)
		}
		assert.Equal(s, "ready", e.registry.Version(version).Status)
	})
}

func TestEnvironmentBuildFailuresEndTheVersionAndCloseTheReservation(t *testing.T) {
	t.Parallel()
	for code, c := range map[string]struct {
		cause     func(e *envStage)
		artifacts int
		retryable bool
	}{
		builder.CodeResolveConflict: {cause: func(e *envStage) { e.builder.Hook("resolve", "refuse DL_ENV_RESOLVE_CONFLICT no") }},
		builder.CodeProviderError:   {cause: func(e *envStage) { e.builder.Hook("build", "exit 9") }, retryable: true},
		"DL_ENV_SCAN_BLOCKED":       {cause: func(e *envStage) { e.builder.Hook("attest", "refuse DL_ENV_SCAN_BLOCKED no") }, artifacts: 1},
		builder.CodeSmokeTestFailed: {cause: func(e *envStage) { e.builder.Hook("smoke_test", "passed=false") }, artifacts: 1},
		builder.CodeBuildTimeout: {retryable: true, cause: func(e *envStage) {
			e.settings.BuilderTimeout = 0.1
			e.builder.Hook("resolve", "exec sleep 600")
		}},
		builder.CodeQuotaExceeded: {retryable: true, cause: func(e *envStage) {
			e.Platform.IAM.Answer("POST /usage/reservations", standin.Detail(http.StatusConflict, "over quota"))
		}},
		builder.CodeSecretUnavailable: {cause: func(e *envStage) {
			e.Platform.IAM.Answer("GET /secrets/{id}/value", standin.Detail(http.StatusNotFound, "no such secret"))
		}},
	} {
		t.Run(code, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				e := newEnvStage(s)
				version, builds := e.queue()
				c.cause(e)

				s.UntilFailed(e.startVersion(version), code)
				build := e.registry.Build(builds[0])
				assert.Equal(s, []any{"failed", code, c.retryable}, []any{build.Status, build.ErrorCode, build.Retryable})
				assert.Equal(s, "failed", e.registry.Version(version).Status)
				assert.Len(s, e.registry.Artifacts("status", "failed"), c.artifacts)
				assert.Empty(s, e.registry.Artifacts("status", "ready"))
				assert.Empty(s, s.Platform.IAM.Reservations())
			})
		})
	}
}

func TestEnvironmentVariantThatInstallsOtherVersionsIsRefused(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue("e2b")
		e.built(builds[0])
		e.builder.Hook("smoke_test", "words=2.0")
		assert.Equal(s, "words is 2.0 on e2b and 1.0 on datalayer", s.UntilFailed(e.startBuild(builds[1]), builder.CodeSmokeTestFailed))
		assert.Equal(s, "partially_ready", e.registry.Version(version).Status)
	})
}

func TestEnvironmentCacheStandsInOnlyForAnArtifactThatExists(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, first := e.queue()
		_, second := e.queue()
		original := e.built(first[0])

		cached := e.built(second[0])
		assert.Equal(s, original.ImmutableReference, cached.ImmutableReference)
		assert.True(s, e.registry.Build(second[0]).CacheHit)
		assert.Len(s, e.builder.Requests("build"), 1)
		assert.Len(s, e.builder.Requests("smoke_test"), 2)

		forced := e.registry.AddBuild(standin.EnvironmentBuild{VersionUID: version, Variant: "datalayer", Force: true})
		assert.False(s, e.built(forced).CacheHit)

		e.builder.Lose(first[0])
		e.builder.Lose(forced)
		_, third := e.queue()
		assert.False(s, e.built(third[0]).CacheHit)
	})
}

func TestEnvironmentLogIsWholeAcrossACrashAndALostAnswer(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		e := newEnvStage(s)
		_, builds := e.queue()
		e.builder.Hook("build", `echo "first try" >&2; exec sleep 600`)
		run := e.startBuild(builds[0])
		s.Eventually("the log can be read during the build", func() bool { return strings.Contains(e.registry.Build(builds[0]).Log(), "first try") })
		assert.Len(s, s.Platform.IAM.Reservations(), 1)

		var lost atomic.Bool
		s.Platform.Runtimes.Intercept(standin.BuildLogRoute, func(r *standin.Request, next standin.Route) standin.Reply {
			before := len(e.registry.Build(builds[0]).Chunks)
			reply := next(r)
			if len(e.registry.Build(builds[0]).Chunks) > before && strings.Contains(string(r.Content), "éé") && lost.CompareAndSwap(false, true) {
				return standin.Hangup()
			}
			return reply
		})
		line := strings.Repeat("é", 500)
		e.builder.Hook("build", fmt.Sprintf(`yes %s | head -n 1200 >&2`, line))
		s.Crash()

		s.UntilEnded(run, wire.Completed)
		log := e.registry.Build(builds[0]).Log()
		assert.True(s, lost.Load())
		assert.Equal(s, 1200, strings.Count(log, line+"\n"))
		assert.Contains(s, log, "==> smoke_test")
		assert.Empty(s, s.Platform.IAM.Reservations())
	})
}

func TestEnvironmentCancelReachesTheBuildersOfAVersion(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		version, builds := e.queue("e2b")
		e.builder.Hook("build", `exec sleep 600`)
		run := e.startVersion(version)
		s.Eventually("both variants are building", func() bool { return len(e.builder.Requests("build")) == 2 })
		_, err := s.Cancel(run)
		require.NoError(s, err)

		for _, build := range builds {
			s.UntilEnded(build, wire.Cancelled)
			assert.Equal(s, "cancelled", e.registry.Build(build).Status)
		}
		assert.Empty(s, s.Platform.IAM.Reservations())
	})
}

func TestEnvironmentBuildThatHasEndedIsLeftAlone(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		_, builds := e.queue()
		e.built(builds[0])
		assert.Contains(s, s.UntilFailed(e.startBuild(builds[0]), catalog.CodeInvalid), "already succeeded")
		assert.Equal(s, "succeeded", e.registry.Build(builds[0]).Status)
		assert.Contains(s, s.UntilFailed(e.startBuild("unknown"), "SERVICE_REFUSED"), "no such build")
	})
}

func TestEnvironmentStartsAreRefusedWithoutABuilder(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		for workflow, arguments := range map[string]object{environments.BuildName: {"build_uid": "b"}, environments.RetentionName: nil} {
			_, err := s.TryStart("runtimes", workflow, newUID(), arguments)
			require.ErrorContains(s, err, "DATALAYER_DURABLE_BUILDER")
		}
	})
}

func TestEnvironmentIsBuiltByTheExampleBuilder(t *testing.T) {
	if exec.CommandContext(t.Context(), "python3", "-m", "pip", "--version").Run() != nil {
		t.Skip("needs python3 with pip on PATH")
	}
	onOneEngine(t, func(s *stage) {
		e, folder := newEnvStage(s), s.TempDir()
		output, err := exec.CommandContext(s.Context(), "go", "build", "-o", folder, "../../examples/venv-builder").CombinedOutput()
		require.NoError(s, err, "%s", output)
		for _, operation := range []string{"resolve", "build", "attest", "smoke_test"} {
			e.builder.Hook(operation, fmt.Sprintf(`printf '%%s' "$request" | DATALAYER_BUILDER_ROOT='%s' '%[1]s/venv-builder'; exit`, folder))
		}
		version, builds := e.queue()

		assert.Contains(s, e.built(builds[0]).ImmutableReference, e.registry.Version(version).LockDigest)
		assert.Equal(s, "ready", e.registry.Version(version).Status)
		assert.FileExists(s, filepath.Join(folder, fmt.Sprint(e.registry.Artifacts("buildUid", builds[0])[0]["providerArtifactId"]), "pyvenv.cfg"))
	})
}

func TestAManagedVariantIsNeverBuiltWithTheWorkersOwnCredentials(t *testing.T) {
	for name, withhold := range map[string]func(*envStage, *workflows.Settings){
		"no key": func(_ *envStage, settings *workflows.Settings) { settings.Platform.IAMSecretsAPIKey = "" },
		"no variables": func(e *envStage, _ *workflows.Settings) {
			e.Platform.IAM.Answer("GET /secrets/provider/{variant}/value", standin.JSON(http.StatusOK, object{"value": "{}"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOneEngine(t, func(s *stage) {
				e := newEnvStage(s)
				s.Configure = func(settings *workflows.Settings) {
					settings.Environments = e.settings
					withhold(e, settings)
				}
				version := e.registry.AddVersion(object{"compatibility": object{"variants": object{"required": []string{"e2b"}}}})
				build := e.registry.AddBuild(standin.EnvironmentBuild{VersionUID: version, Variant: "e2b"})
				assert.Contains(s, s.UntilFailed(e.startBuild(build), builder.CodeSecretUnavailable), "the owner's e2b credentials")
				assert.False(s, e.builder.Has(build))
			})
		})
	}
}
