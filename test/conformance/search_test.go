package conformance

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/rig"
)

// found lists the uids that a filter selects, two to a page, and checks that a count agrees.
func found(r *rig.Rig, client *durable.Client, filter durable.Filter) (uids []string) {
	r.T.Helper()
	for filter.Limit = 2; ; {
		page, err := client.List(r.Ctx, filter)
		require.NoError(r.T, err)
		for _, run := range page.Runs {
			uids = append(uids, run.UID)
		}
		if filter.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	counts, err := client.Count(r.Ctx, filter, "")
	require.NoError(r.T, err)
	assert.Equal(r.T, len(uids), counts.Total, "%+v", filter)
	return uids
}

func grouped(r *rig.Rig, client *durable.Client, filter durable.Filter, by durable.Grouping) string {
	r.T.Helper()
	counts, err := client.Count(r.Ctx, filter, by)
	require.NoError(r.T, err)
	return fmt.Sprint(counts)
}

var errOdd = &durable.Error{Code: `say "<when>"`}

// asTold completes, fails in one of two ways, stalls or waits.
func asTold(ctx durable.Context, how int) (int, error) {
	switch how {
	case 1:
		return 0, errDeclined
	case 2:
		return 0, errOdd
	case 3:
		panic("a bug")
	case 4:
		return receivePing(ctx, 0)
	}
	return 0, nil
}

func TestEachFilterSelectsItsRunsAndCountsThem(t *testing.T) {
	codec, err := durable.NewAESCodec(bytes.Repeat([]byte{1}, 32))
	require.NoError(t, err)
	t.Parallel()
	for name, codec := range map[string]durable.Codec{"in clear": nil, "encrypted": codec} {
		t.Run(name, func(t *testing.T) { rig.Each(t, func(t *testing.T, r *rig.Rig) { searchEachWay(t, r, codec) }) })
	}
}

func searchEachWay(t *testing.T, r *rig.Rig, codec durable.Codec) {
	type labels = map[string]string
	client := r.Node(durable.Config{Version: "v1", Codec: codec, Workflows: []durable.Handler{flow.Handle(asTold)}}).Client
	start := func(uid string, how int, options ...durable.Option) (run *durable.Description) {
		_, err := flow.Start(r.Ctx, client, uid, how, options...)
		require.NoError(t, err)
		r.Eventually(uid+" has done what it can", func() bool {
			run, err = client.Describe(r.Ctx, uid)
			return err == nil && (run.Status == durable.Waiting || run.Status.Ended())
		})
		return run
	}
	acme := durable.Labels(labels{"tenant": "acme", "plan": "pro"})
	start("late", 4, acme)
	start("done", 0, acme, durable.Key("k"))
	declined := start("declined", 1, durable.Labels(labels{"tenant": "acme"}))
	odd := start("odd", 2)
	start("bug", 3, durable.Key("k"))
	start("waits", 4, durable.Labels(labels{"tenant": "other"}))
	_, err := child.Start(r.Ctx, client, "no worker", 0)
	require.NoError(t, err)
	require.NoError(t, client.Cancel(r.Ctx, "late", ""))
	require.NoError(t, client.Wait(r.Ctx, "late"))

	for _, c := range []struct {
		want   string
		filter durable.Filter
	}{
		{"bug,waits,no worker,late,odd,declined,done", durable.Filter{}},
		{"late,declined,done", durable.Filter{Labels: labels{"tenant": "acme"}}},
		{"late,done", durable.Filter{Labels: labels{"tenant": "acme", "plan": "pro"}}},
		{"waits", durable.Filter{Labels: labels{"tenant": "other"}}},
		{"", durable.Filter{Labels: labels{"plan": "acme"}}},
		{"done", durable.Filter{Labels: labels{"tenant": "acme"}, Key: "k"}},
		{"late", durable.Filter{Labels: labels{"tenant": "acme"}, UID: "late"}},
		{"", durable.Filter{Labels: labels{"tenant": "acme"}, UID: "waits"}},
		{"bug,done", durable.Filter{Key: " k\n"}},
		{"waits,late,odd,declined,done", durable.Filter{Version: "v1"}},
		{"", durable.Filter{Version: "v"}},
		{"declined", durable.Filter{ErrorCode: "DECLINED"}},
		{"declined", durable.Filter{ErrorCode: "declined "}},
		{"odd", durable.Filter{ErrorCode: errOdd.Code}},
		{"bug", durable.Filter{ErrorCode: "PANIC"}},
		{"late", durable.Filter{ErrorCode: "CANCELLED", Labels: labels{"plan": "pro"}}},
		{"", durable.Filter{ErrorCode: `"`}},
		{"bug", durable.Filter{Stalled: true}},
		{"no worker", durable.Filter{Unserved: true}},
		{"declined,done", durable.Filter{UIDContains: "ne"}},
		{"declined,done", durable.Filter{UIDContains: "ne\n"}},
		{"waits", durable.Filter{Labels: labels{"tenant": "other "}}},
		{"no worker", durable.Filter{Workflow: "child"}},
		{"", durable.Filter{UIDContains: "%"}},
		{"bug,waits,no worker,odd,declined", durable.Filter{CreatedAfter: declined.CreatedAt}},
		{"late,done", durable.Filter{CreatedBefore: declined.CreatedAt}},
		{"late,declined,done", durable.Filter{CreatedBefore: declined.CreatedAt.Add(time.Nanosecond)}},
		{"late,odd", durable.Filter{EndedAfter: odd.UpdatedAt}},
		{"declined,done", durable.Filter{EndedBefore: odd.UpdatedAt}},
		{"odd", durable.Filter{EndedAfter: odd.UpdatedAt, Workflow: "flow", Statuses: []durable.Status{durable.Failed}}},
	} {
		assert.Equal(t, c.want, strings.Join(found(r, client, c.filter), ","), "%+v", c.filter)
	}
	assert.Equal(t, "{7 [{failed 2} {waiting 2} {cancelled 1} {completed 1} {queued 1}]}", grouped(r, client, durable.Filter{}, durable.ByStatus))
	assert.Equal(t, "{7 [{Flow 6} {Child 1}]}", grouped(r, client, durable.Filter{}, durable.ByWorkflow))
	assert.Equal(t, "{7 [{v1 5} { 2}]}", grouped(r, client, durable.Filter{}, durable.ByVersion))
	assert.Equal(t, `{7 [{ 3} {CANCELLED 1} {DECLINED 1} {PANIC 1} {say "<when>" 1}]}`, grouped(r, client, durable.Filter{}, durable.ByErrorCode))
	assert.Equal(t, "{1 [{waiting 1}]}", grouped(r, client, durable.Filter{ErrorCode: "PANIC"}, durable.ByStatus))

	_, err = client.Count(r.Ctx, durable.Filter{}, "colour")
	assert.ErrorIs(t, err, durable.ErrInvalid)
	_, err = client.List(r.Ctx, durable.Filter{CreatedAfter: odd.CreatedAt, CreatedBefore: declined.CreatedAt})
	assert.ErrorIs(t, err, durable.ErrInvalid)
}

func TestASearchByLabelFollowsARunThroughItsChangesAndItsRetry(t *testing.T) {
	type labels = map[string]string
	awkward := labels{`a"b\`: "}\x00<\u2028é" + `\"x":"y"`, "long": strings.Repeat("ab", 2048)}
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		r.Worker(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
			assert.NoError(t, ctx.SetLabels(awkward))
			assert.NoError(t, ctx.SetLabels(labels{"plan": "pro", "trial": ""}))
			_, _ = receivePing(ctx, 0)
			return 0, errDeclined
		}))
		run := rig.Start(r, flow, "run", 0, durable.Labels(labels{"plan": "basic", "trial": "yes", "blank": ""}))
		check := func() {
			for _, has := range []labels{awkward, {"plan": "pro"}, {"blank": ""}} {
				assert.Equal(t, []string{"run"}, found(r, r.Client(), durable.Filter{Labels: has}), has)
			}
			for _, lacks := range []labels{{"plan": "basic"}, {"trial": "yes"}, {"trial": ""}, {"x": "y"}} {
				assert.Empty(t, found(r, r.Client(), durable.Filter{Labels: lacks}), lacks)
			}
			if r.Pool != nil {
				assert.Equal(t, 4, count(r, "durable.label"))
			}
		}
		r.Until("run", durable.Waiting)
		check()
		send(r, "run", 0)
		rig.Failure(r, run, errDeclined)
		check()
		require.NoError(t, r.Client().Retry(r.Ctx, "run"))
		rig.Failure(r, run, errDeclined)
		check()
	})
}

func TestASearchByErrorCodeIsRefusedWithoutTheCodec(t *testing.T) {
	r := postgres(t)
	codec, err := durable.NewAESCodec(make([]byte, 32))
	require.NoError(t, err)
	worker := r.Node(durable.Config{Codec: codec, Workflows: []durable.Handler{flow.Handle(asTold)}})
	run, err := flow.Start(r.Ctx, worker.Client, "run", 1)
	require.NoError(t, err)
	_ = rig.Failure(r, run, errDeclined)
	declined := durable.Filter{ErrorCode: "DECLINED"}
	assert.Equal(t, []string{"run"}, found(r, worker.Client, declined))

	_, err = r.Client().List(r.Ctx, declined)
	assert.ErrorContains(t, err, "codec")
	_, err = r.Client().Count(r.Ctx, declined, "")
	assert.ErrorContains(t, err, "codec")
	assert.Equal(t, "{1 [{ENCRYPTED 1}]}", grouped(r, r.Client(), durable.Filter{}, durable.ByErrorCode))
	assert.Equal(t, []string{"run"}, found(r, r.Client(), durable.Filter{ErrorCode: "encrypted"}))
}

func TestALabelIsLookedForAsWrittenBeforeItIsTidied(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		rig.Start(r, flow, "tidy", 0, durable.Labels(map[string]string{"customer": "42"}))
		rig.Start(r, flow, "untidy", 0, durable.Labels(map[string]string{"customer": "42\n"}))
		for value, uid := range map[string]string{"42": "tidy", "42\n": "untidy", "42\t": "tidy"} {
			assert.Equal(t, []string{uid}, found(r, r.Client(), durable.Filter{Labels: map[string]string{"customer": value}}), "%q", value)
		}
	})
}

func TestAListOfWorkflowsIsRefusedUnlessItIsOnesName(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		_, err := r.Client().List(r.Ctx, durable.Filter{Workflow: "A,B"})
		assert.ErrorIs(t, err, durable.ErrInvalid)
		assert.ErrorContains(t, err, "one workflow")

		rig.Start(r, durable.Workflow[int, int]{Name: "A,B"}, "run", 0)
		assert.Equal(t, []string{"run"}, found(r, r.Client(), durable.Filter{Workflow: "A,B"}))
		worker := r.Worker(durable.Workflow[int, int]{Name: "C,D"}.Handle(echo))
		assert.Empty(t, found(r, worker.Client, durable.Filter{Workflow: "C,D"}))
	})
}
