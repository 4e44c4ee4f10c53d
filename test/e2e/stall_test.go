package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/console"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/pgtest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// terminalOver runs commands against a library user's workflows.
func terminalOver(t *testing.T, r *rig.Rig, workflows ...durable.Handler) terminal {
	handler, err := console.New(console.Config{Backend: api.NewLibrary(r.Client(), workflows)})
	require.NoError(t, err)
	listener := httptest.NewServer(handler)
	t.Cleanup(listener.Close)
	return terminal{t, env{"DATALAYER_DURABLE_URL": listener.URL}}
}

func TestCommandsShowAStallAndTerminateSeveralRuns(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	broken := durable.Workflow[struct{}, string]{Name: "Broken"}.Handle(func(durable.Context, struct{}) (string, error) {
		panic("no price list\n\x1b[2Jsecond line")
	})
	r.Worker(broken)
	cli := terminalOver(t, r, broken)
	for _, output := range []string{cli.run(11, "start", "Broken", "--uid", "a", "--wait"), cli.run(11, "watch", "a"), cli.run(0, "describe", "a")} {
		assert.Contains(t, output, "waiting, stalled")
		assert.Contains(t, output, ": PANIC\n  panic: no price list\n  \\x1b[2Jsecond line\n")
		assert.Contains(t, output, "stall_test.go")
		assert.NotContains(t, output, "accept")
	}
	cli.run(11, "start", "Broken", "--uid", "b", "--wait")
	cli.run(11, "start", "Broken", "--uid", "c", "--wait")
	assert.Regexp(t, `(?m)^Broken +3$`, cli.run(10, "operations"))
	assert.Contains(t, cli.run(4, "accept", "a"), "a: the run stalled on PANIC")

	output := cli.run(3, "terminate", "a", "nothing", "b", "--reason", "beyond repair")
	assert.Contains(t, output, "Terminated a\nnothing: no such run\nTerminated b\n")
	assert.Regexp(t, `(?m)^Terminated by +console: beyond repair$`, cli.run(0, "describe", "b"))
	assert.Regexp(t, `^UID .*\nc +Broken +default +waiting, stalled .* PANIC\n$`, cli.run(0, "list", "--stalled"))
	assert.Contains(t, cli.run(4, "terminate", "b", "c", "--json"), `{"uid":"b","ok":false,"detail":"the run has ended"}`+"\n"+`{"uid":"c","ok":true}`)
	cli.run(8, "watch", "c")
	cli.run(80, "terminate")
}

func TestAStalledCatalogRunIsMeasuredAndCanBeRetriedOrTerminated(t *testing.T) {
	t.Parallel()
	e := onPostgres(t)
	first := serve(t, e)
	for _, uid := range []string{"retried", "terminated"} {
		first.start(approvalOf(uid))
		first.await(uid, wire.Waiting)
	}
	first.terminate()
	require.Zero(t, first.exitCode())
	// Inside brackets, a step's reply no longer decodes.
	rewrite := func(value, condition string) {
		_, err := pgtest.Pool(t).Exec(t.Context(), "UPDATE "+pgx.Identifier{e["DATALAYER_DURABLE_SCHEMA"], "journal"}.Sanitize()+
			" SET value = "+value+" WHERE kind = 'step' AND value LIKE "+condition)
		require.NoError(t, err)
	}
	rewrite(`'[' || value || ']'`, `'{%'`)

	s := serve(t, e)
	for _, uid := range []string{"retried", "terminated"} {
		s.approve(uid)
		run := s.describe(uid + "?wait=60")
		require.NotNil(t, run.Stalled, "the run is %s: %v", run.Status, run.Error)
		assert.Equal(t, "JOURNAL_MISMATCH", run.Stalled.Code)
	}
	assert.Contains(t, s.metrics(), `datalayer_durable_stalled{workflow="ApprovalWorkflow"} 2`+"\n")
	assert.Eventually(t, func() bool {
		return strings.Contains(s.metrics(), `durable_stalls_total{code="JOURNAL_MISMATCH",workflow="ApprovalWorkflow"} 2`+"\n")
	}, patience, tick)
	assert.Equal(t, http.StatusOK, s.status(http.MethodGet, "/readyz", ""))

	rewrite(`substr(value, 2, length(value) - 2)`, `'[%'`)
	expect[wire.Ack](s.admin(), http.StatusOK, http.MethodPost, "/workflows/retried/resume", "")
	s.requireApproved("retried")
	expect[wire.Ack](s.admin(), http.StatusOK, http.MethodPost, "/workflows/terminated/terminate", "")
	assert.True(t, s.await("terminated", wire.Cancelled).Cancel.Terminated)
	assert.Contains(t, s.metrics(), `datalayer_durable_stalled{workflow="ApprovalWorkflow"} 0`+"\n")
}

func TestAcceptHasOnlyTheNamedRunsGoOnAfterARename(t *testing.T) {
	t.Parallel()
	r := rig.Postgres(t)
	refund, release := durable.Workflow[struct{}, int]{Name: "Refund"}, durable.Signal[bool]{Name: "release"}
	var calls rig.Tally
	withStep := func(step string) durable.Handler {
		return refund.Handle(func(ctx durable.Context, _ struct{}) (int, error) {
			amount, err := durable.Step(ctx, step, calls.Step(step))
			if err == nil {
				_, err = release.Receive(ctx, durable.Forever)
			}
			return amount, err
		}, release)
	}
	old, uids := r.Node(durable.Config{Workflows: []durable.Handler{withStep("quote")}, Version: "v1"}), []string{"a", "b", "c"}
	for _, uid := range uids {
		rig.Start(r, refund, uid, struct{}{})
		r.Until(uid, durable.Waiting)
	}
	old.Stop(t.Context())
	renamed := withStep("estimate")
	r.Node(durable.Config{Workflows: []durable.Handler{renamed}, Version: "v2"})

	cli := terminalOver(t, r, renamed)
	for _, uid := range uids {
		cli.run(0, "signal", uid, "release", "true")
		assert.Regexp(t, `(?s)on version v2: JOURNAL_MISMATCH.*quote.*estimate.*stall_test.go.*the command accept`, cli.run(11, "watch", uid))
	}
	assert.Zero(t, calls.Get("estimate"))

	assert.Equal(t, "Accepted a\nAccepted b\n", cli.run(0, "accept", "a", "b"))
	cli.run(0, "watch", "a")
	cli.run(0, "watch", "b")
	assert.Equal(t, map[string]int{"quote": 3, "estimate": 2}, calls.All())
	assert.True(t, decoded[wire.Run](t, cli.run(0, "describe", "c", "--json")).Stalled.Acceptable)
}
