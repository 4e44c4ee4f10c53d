package catalog_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/workflows/sandbox"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

func (s *stage) fork(uid, step string) (wire.Run, error) {
	return s.Backend().(api.Repairer).Fork(s.Context(), api.ForkRequest{Origin: api.Origin{Caller: "operator"}, UID: uid, NewUID: newUID(), Step: step})
}

func TestAForkOfARunThatHasContinuedStartsFromItsBeginning(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		s.HistoryLimit = 1
		untilParked := func(uid string) {
			s.Eventually(uid+" waits", func() bool { return s.Describe(uid).Status == wire.Waiting })
		}
		source := s.Start("ai-agents", sandbox.Name, nil)
		untilParked(source)
		require.Positive(s, s.cluster.(libraryCluster).Describe(source).Round)
		_, err := s.fork(source, "await_expiry")
		assert.Equal(s, http.StatusConflict, statusOf(err))

		fork, err := s.fork(source, "")
		require.NoError(s, err)
		untilParked(fork.UID)
		sourcesOwn := s.Platform.Runtimes.All()[0].Name
		require.NoError(s, s.Signal(fork.UID, "expiry", nil))
		assert.NotContains(s, string(s.UntilEnded(fork.UID, wire.Completed).Result), sourcesOwn)
		assert.Len(s, s.Platform.Runtimes.All(), 2)
		assert.Len(s, s.Platform.Runtimes.Running(), 1)
	})
}

func TestAForksAnswerShowsStepsAsADescribeDoes(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		fork, err := s.fork(s.runningSandbox(gateway), "launch")
		require.NoError(s, err)
		require.NotEmpty(s, fork.Steps)
		assert.Equal(s, "reserve", fork.Steps[0].Name)
	})
}

func TestLoweringAStepsAttemptsBelowARunsCountEndsItsRetries(t *testing.T) {
	onTheLibrary(t, func(s *stage) {
		failing := answering(func(call *catalog.Call) (catalog.Answer, error) {
			if call.Attempt > 200 {
				return catalog.Done(nil)
			}
			return catalog.Fail(errors.New("flaky"))
		})
		uid := s.probe(probeStep{Name: "flaky", Run: failing, Retry: catalog.Retry{Attempts: catalog.Forever, Delay: 5 * standin.Tick, MaxDelay: 5 * standin.Tick}})
		s.Eventually("it has failed thrice", func() bool { return strings.Count(s.invoked(uid), "flaky") > 3 })
		s.deploy("2", withSteps("Probe", func(steps []catalog.StepInfo) []catalog.StepInfo {
			steps[0].Retry.Attempts = 2
			return steps
		}))
		s.UntilFailed(uid, catalog.CodeStepFailed)
	})
}
