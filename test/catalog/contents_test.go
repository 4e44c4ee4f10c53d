package catalog_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/runner/stepcall"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/catalog/workflows/contents"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

var contentsArgument = map[string]string{"operations": "operation_uid", "queries": "query_uid", "attachments": "attachment_uid"}

// mirror starts the mirror of some open work, whose uid needs escaping.
func (s *stage) mirror(family string) (uid, work string) {
	work = "w/" + newUID()
	open := "running"
	if family == "attachments" {
		open = "preparing"
	}
	s.Platform.Contents.Set(family, work, object{"status": open})
	uid = s.Start("contents", contents.Name, object{contentsArgument[family]: work})
	s.UntilWaiting(uid, "run_operation")
	return uid, work
}

func TestContentsIsAskedWhenNobodySignals(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		for _, test := range []struct {
			family string
			state  object
			status wire.Status
			shows  string
		}{
			{"operations", object{"status": "succeeded", "result": object{"files": 2}}, wire.Completed, `"result":{"files":2}`},
			{"operations", object{"status": "failed", "error_code": "QUOTA", "error_message": "full"}, wire.Failed, `"code":"QUOTA","message":"full"`},
			{"queries", object{"status": "succeeded", "rows": 0, "error": nil}, wire.Completed, `"rows":0`},
			{"queries", object{"status": "cancelled"}, wire.Cancelled, "Contents reports cancelled"},
			{"attachments", object{"status": "degraded"}, wire.Completed, `"status":"degraded"`},
			{"attachments", object{"status": "failed", "error": object{"code": "MOUNT", "message": "no", "retryable": true}}, wire.Failed, `"code":"MOUNT"`},
			{"attachments", object{"status": "revoked"}, wire.Cancelled, "Contents reports revoked"},
		} {
			uid, work := s.mirror(test.family)
			s.Platform.Contents.AnswerNext("GET /"+test.family+"/{uid}", 1, standin.Detail(http.StatusInternalServerError, "down"))
			s.Platform.Contents.Set(test.family, work, test.state)
			run := s.UntilEnded(uid, test.status)
			assert.Contains(s, string(run.Result)+string(s.encode(run.Error)), test.shows)
		}
		assert.Empty(s, s.Platform.Contents.Calls("POST /queries/{uid}/cancel"))
		s.UntilFailed(s.Start("contents", contents.Name, object{"operation_uid": "unknown"}), rest.CodeRefused)
	})
}

func TestAnIngressWithNoContentsBehindItIsAnOutage(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid, work := s.mirror("operations")
		s.Platform.Contents.AnswerNext("GET /operations/{uid}", 1, http.NotFoundHandler())
		s.Platform.Contents.Set("operations", work, object{"status": "succeeded"})
		s.UntilEnded(uid, wire.Completed)
	})
}

func TestTheCancelRouteTellsContentsBeforeItAnswers(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		for family, want := range map[string]wire.Report{
			"operations":  {Cancelled: true, State: "cancelling"},
			"queries":     {Cancelled: true, State: "cancelled"},
			"attachments": {Detail: "an attachment is detached, not cancelled"},
		} {
			uid, work := s.mirror(family)
			ack, err := s.Cancel(uid)
			require.NoError(s, err)
			assert.Equal(s, want, ack.Reports["contents"])
			assert.NotEqual(s, "running", s.Platform.Contents.Status(family, work))
			s.UntilEnded(uid, wire.Cancelled)
		}
	})
}

func TestACancelThatContentsMissedIsReportedAndMadeGood(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		uid, work := s.mirror("operations")
		restore := s.Platform.Contents.Answer("POST /operations/{uid}/cancel", standin.Detail(http.StatusInternalServerError, "down"))
		ack, err := s.Cancel(uid)
		require.NoError(s, err)
		assert.False(s, ack.Reports["contents"].Cancelled)
		assert.Contains(s, ack.Reports["contents"].Detail, "down")
		restore()
		s.UntilEnded(uid, wire.Cancelled)
		assert.Equal(s, "cancelling", s.Platform.Contents.Status("operations", work))
	})
}

func TestACancelReachesContentsHoweverLongItIsAway(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Build = withSteps(contents.Name, func(steps []catalog.StepInfo) []catalog.StepInfo {
			for i := range steps {
				steps[i].Retry.Delay, steps[i].Retry.MaxDelay = time.Millisecond, time.Millisecond
			}
			return steps
		})
		uid, work := s.mirror("operations")
		restore := s.Platform.Contents.Answer("GET /operations/{uid}", http.NotFoundHandler())
		s.Platform.Contents.AnswerNext("POST /operations/{uid}/cancel", 1, http.NotFoundHandler())
		s.cancel(uid)
		s.Eventually("Contents has been tried many times", func() bool {
			return s.Describe(uid).Status.Ended() || slices.ContainsFunc(s.Invocations(uid), func(in stepcall.Invocation) bool {
				return in.Step == "confirm_cancel" && in.Attempt > 20
			})
		})
		restore()
		s.UntilEnded(uid, wire.Cancelled)
		assert.Equal(s, "cancelling", s.Platform.Contents.Status("operations", work))
	})
}

func TestAKeyThatIsBeingRotatedIsSentAsItsFirstLine(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = func(settings *workflows.Settings) { settings.Platform.ContentsAPIKey += "\r\nthe-next-key" }
		s.Platform.Contents.Set("operations", "op", object{"status": "succeeded"})
		s.UntilEnded(s.Start("contents", contents.Name, object{"operation_uid": "op"}), wire.Completed)
	})
}

func TestWithNoContentsTheMirrorWaitsForItsSignal(t *testing.T) {
	onOneEngine(t, func(s *stage) {
		s.Configure = func(settings *workflows.Settings) { settings.Platform.ContentsURL = "" }
		uid, _ := s.mirror("queries")
		assert.Equal(s, []wire.Condition{{Kind: wire.OnSignal, Name: contents.Changed.Name}}, s.Describe(uid).WaitingOn)
		assert.Contains(s, s.logs.String(), "neither read nor cancelled")

		assert.Equal(s, http.StatusUnprocessableEntity, statusOf(s.Signal(uid, contents.Changed.Name, object{"status": "unknown"})))
		for _, payload := range []any{nil, object{"status": "running"}, object{"status": "Succeeded", "rows": 3}} {
			require.NoError(s, s.Signal(uid, contents.Changed.Name, payload))
		}
		assert.Contains(s, string(s.UntilEnded(uid, wire.Completed).Result), `"status":"succeeded","rows":3`)
	})
}
