package catalog_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/workflows/environments"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// stock records artifacts in a retention state, and gives them to the provider.
func (e *envStage) stock(state string, uids ...string) {
	for _, uid := range uids {
		e.registry.AddArtifact(uid, "e2b", "image@"+uid, state)
		e.builder.Store(uid)
	}
}

func (e *envStage) sweep() environments.RetentionResult {
	e.Helper()
	run := e.Start("runtimes", environments.RetentionName, object{"plane": "r1", "date": "2027-01-02"})
	return decoded[environments.RetentionResult](e, e.UntilEnded(run, wire.Completed).Result)
}

func TestEnvironmentRetentionSurvivesEveryBoundary(t *testing.T) {
	survivesEveryBoundary(t, func(s *stage) play {
		e := newEnvStage(s)
		e.settings.RetentionDeletes = true
		e.stock("retained", "in-use")
		e.stock("eligible", "old")
		return play{
			Caller: "runtimes", Workflow: environments.RetentionName,
			Check: func(run wire.Run) {
				s.atMostOnce(run, "the artifact was deleted", len(e.builder.Requests("delete")))
				assert.Equal(s, !e.builder.Has("old"), len(e.registry.Artifacts("retentionState", "collected")) == 1)
				assert.True(s, e.builder.Has("in-use"))
				if run.Status == wire.Completed {
					assert.Equal(s, []string{"old"}, decoded[environments.RetentionResult](s, run.Result).Collected)
				}
			},
		}
	})
}

func TestEnvironmentRetentionOnlyReportsByDefault(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		e.stock("retained", "present", "drifted", "foreign")
		e.stock("eligible", "old")
		e.builder.Lose("drifted")
		e.builder.Hook("exists", `[ "$artifact" != foreign ] || refuse DL_ENV_CAPABILITY_UNSUPPORTED "not mine"`)

		assert.Equal(s, environments.RetentionResult{
			DryRun: true, WouldCollect: []string{"old"}, UnreadableEnvironments: []byte(`["unreadable"]`),
			Reconciled: environments.Reconciled{Present: 1, Drifted: []string{"drifted"}, Unchecked: []environments.Problem{
				{ArtifactUID: "foreign", Reason: "DL_ENV_CAPABILITY_UNSUPPORTED: not mine"},
			}},
		}, e.sweep())
		assert.Empty(s, e.builder.Requests("delete"))
		assert.Empty(s, e.registry.Artifacts("retentionState", "collected"))
	})
}

func TestEnvironmentRetentionMarksOnlyWhatItDeleted(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		e := newEnvStage(s)
		e.settings.RetentionDeletes = true
		e.stock("eligible", "stubborn", "old", "shared")
		e.registry.AddArtifact("cache-hit", "e2b", "image@shared", "retained")
		e.builder.Hook("delete", `[ "$artifact" != stubborn ] || refuse DL_ENV_PROVIDER_ERROR "in use"`)
		s.Platform.Runtimes.AnswerNext("POST /internal/environment-artifacts/{uid}/collected", 1, standin.Detail(http.StatusInternalServerError, "down"))

		result := e.sweep()
		assert.Equal(s, []string{"old"}, result.Collected)
		assert.Equal(s, []environments.Problem{
			{ArtifactUID: "stubborn", Reason: "DL_ENV_PROVIDER_ERROR: in use"},
			{ArtifactUID: "shared", Reason: "a retained artifact has the same reference"},
		}, result.Kept)
		assert.Len(s, e.builder.Requests("delete"), 2)
		assert.Equal(s, []bool{true, false, true}, []bool{e.builder.Has("stubborn"), e.builder.Has("old"), e.builder.Has("shared")})
		assert.Len(s, e.registry.Artifacts("retentionState", "eligible"), 2)
	})
}
