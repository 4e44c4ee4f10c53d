package catalog_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/wire"
)

// approvals starts runs that wait for a decision, with a label of their own.
func (s *stage) approvals(count int) (uids []string, theirs wire.Filter) {
	tenant := newUID()
	for range count {
		run, err := s.Backend().Start(s.Context(), api.StartRequest{
			Origin: api.Origin{Caller: "test", Labels: map[string]string{"tenant": tenant}}, Workflow: "ApprovalWorkflow", UID: newUID(), Arguments: []byte(`{"tool": "deploy"}`),
		})
		require.NoError(s, err)
		uids = append(uids, run.UID)
	}
	theirs = wire.Filter{Labels: []string{"tenant:" + tenant}, Limit: 50}
	waiting := theirs
	waiting.Statuses = []wire.Status{wire.Waiting}
	s.untilListed(waiting, uids...)
	return uids, theirs
}

// untilListed allows for the lag of Temporal's lists.
func (s *stage) untilListed(filter wire.Filter, uids ...string) {
	s.Helper()
	s.Eventually(fmt.Sprintf("%v lists %v", filter.Query(), uids), func() bool {
		page, err := s.Backend().List(s.Context(), filter)
		require.NoError(s, err)
		return len(page.Items) == len(uids) && !slices.ContainsFunc(page.Items, func(run wire.Run) bool { return !slices.Contains(uids, run.UID) })
	})
}

func TestRunsAreSearchedAndCountedOnEachEngine(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uids, theirs := s.approvals(2)
		_, err := s.Cancel(uids[0])
		require.NoError(s, err)
		first, second := s.UntilEnded(uids[0], wire.Cancelled), s.Describe(uids[1])
		with := func(change func(*wire.Filter)) wire.Filter {
			filter := theirs
			change(&filter)
			return filter
		}
		s.untilListed(with(func(f *wire.Filter) { f.ErrorCode = "cancelled" }), uids[0])
		s.untilListed(with(func(f *wire.Filter) { f.EndedAfter = wire.At(first.EndedAt) }), uids[0])
		s.untilListed(with(func(f *wire.Filter) { f.EndedBefore = wire.At(first.CreatedAt) }))
		s.untilListed(with(func(f *wire.Filter) { f.CreatedAfter = wire.At(second.CreatedAt) }), uids[1])
		s.untilListed(with(func(f *wire.Filter) { f.CreatedBefore = wire.At(second.CreatedAt) }), uids[0])
		s.untilListed(with(func(f *wire.Filter) { f.UIDContains = uids[1][8:20] }), uids[1])
		s.untilListed(with(func(f *wire.Filter) { f.Version = second.ApplicationVersion }), uids...)
		s.untilListed(with(func(f *wire.Filter) { f.Version = "another" }))
		s.untilListed(with(func(f *wire.Filter) { f.Unserved = true }))
		_, err = s.Backend().List(s.Context(), wire.Filter{Workflow: "ApprovalWorkflow,SandboxWorkflow"})
		assert.ErrorContains(s, err, "one workflow")

		counts, err := s.Backend().(api.Counter).Count(s.Context(), theirs, "status")
		require.NoError(s, err)
		assert.Equal(s, "{2 [{cancelled 1} {waiting 1}]}", fmt.Sprint(counts))
	})
}

func TestAnEndedRunIsDeletedOnEachEngineOnceItIsCleanedUp(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		s.HistoryLimit = 1
		uids, theirs := s.approvals(2)
		erase := func(uid string) error { return s.Backend().(api.Deleter).Delete(s.Context(), api.RunRequest{UID: uid}) }
		assert.Equal(s, http.StatusConflict, statusOf(erase(uids[0])))
		assert.Equal(s, http.StatusNotFound, statusOf(erase("none")))
		_, err := s.Cancel(uids[0])
		require.NoError(s, err)
		s.UntilEnded(uids[0], wire.Cancelled)
		require.NoError(s, erase(uids[0]))

		s.worker.stop()
		require.NoError(s, s.Backend().(api.Terminator).Terminate(s.Context(), api.CancelRequest{UID: uids[1]}))
		assert.ErrorContains(s, erase(uids[1]), "cleaned up")
		s.StartWorker()
		s.Eventually("the terminated run is deleted", func() bool { return erase(uids[1]) == nil })
		s.untilListed(theirs)
		s.untilListed(wire.Filter{Workflow: "CleanUp", Limit: 50})
		for _, uid := range uids {
			s.Eventually("the run is gone", func() bool {
				_, err := s.Backend().Describe(s.Context(), uid)
				return statusOf(err) == http.StatusNotFound
			})
		}
	})
}

func (s *stage) inBulk(filter wire.Filter, req wire.BulkRequest) wire.Bulk {
	s.Helper()
	bulker := s.Backend().(api.Bulker)
	filter.Limit = 0
	preview, err := bulker.StartBulk(s.Context(), api.Origin{Caller: "ann"}, filter, req)
	require.NoError(s, err)
	req.Confirm = &preview.Total
	bulk, err := bulker.StartBulk(s.Context(), api.Origin{Caller: "ann"}, filter, req)
	require.NoError(s, err)
	return bulk
}

func (s *stage) untilBulk(id string, holds func(wire.Bulk) bool) (bulk wire.Bulk) {
	s.Helper()
	s.Eventually("the bulk action has come far enough", func() bool {
		var err error
		bulk, err = s.Backend().(api.Bulker).Bulk(s.Context(), id)
		require.NoError(s, err)
		return holds(bulk)
	})
	return bulk
}

func TestABulkActionGoesThroughTheCatalogsChecksOnEachEngine(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uids, theirs := s.approvals(5)
		bulker, over := s.Backend().(api.Bulker), func(b wire.Bulk) bool { return b.State != "running" }
		wrong := s.untilBulk(s.inBulk(theirs, wire.BulkRequest{Action: "signal", Name: "input", Payload: []byte(`{"approved": [1]}`)}).ID, over)
		require.Equal(s, 5, wrong.Refused)
		assert.Contains(s, wrong.Refusals[0].Detail, "payload.approved")

		slow := s.inBulk(theirs, wire.BulkRequest{Action: "cancel", Rate: 1, Reason: "no longer wanted"})
		s.UntilEnded(uids[0], wire.Cancelled)
		_, err := bulker.StopBulk(s.Context(), api.Origin{Caller: "bob"}, slow.ID)
		require.NoError(s, err)
		assert.Equal(s, "bob", s.untilBulk(slow.ID, over).StoppedBy)
		assert.Equal(s, wire.Waiting, s.Describe(uids[4]).Status)
		assert.Equal(s, "ann (bulk "+slow.ID+")", s.Describe(uids[0]).Cancel.RequestedBy)

		rest := s.inBulk(theirs, wire.BulkRequest{Action: "signal", Name: "input", Payload: []byte(`{"approved": true}`), Rate: 3})
		assert.EqualValues(s, "completed", s.untilBulk(rest.ID, over).State)
		s.UntilEnded(uids[4], wire.Completed)
		s.Eventually("all three are listed", func() bool {
			bulks, err := bulker.Bulks(s.Context())
			require.NoError(s, err)
			return len(bulks) == 3 && bulks[0].ID == rest.ID
		})
	})
}

func TestRunsAreTerminatedAndDeletedInBulkOnEachEngine(t *testing.T) {
	onEachEngine(t, func(s *stage) {
		uids, theirs := s.approvals(3)
		bystander, _ := s.approvals(1)
		over := func(b wire.Bulk) bool { return b.State != "running" }
		require.Equal(s, 3, s.untilBulk(s.inBulk(theirs, wire.BulkRequest{Action: "terminate", Rate: 2}).ID, over).Done)
		assert.True(s, s.UntilEnded(uids[2], wire.Cancelled).Cancel.Terminated)
		theirs.Statuses = []wire.Status{wire.Cancelled}
		s.untilListed(theirs, uids...)

		// One that is still being cleaned up is refused, and is left for the next action.
		s.Eventually("all are deleted", func() bool {
			return s.untilBulk(s.inBulk(theirs, wire.BulkRequest{Action: "delete", Rate: 2}).ID, over).Refused == 0
		})
		s.untilListed(theirs)
		assert.Equal(s, wire.Waiting, s.Describe(bystander[0]).Status)
	})
}
