package platform

import (
	"encoding/json"
	"net/http"
	"sync"
)

// Scheduler takes the outcomes of scheduled runs.
type Scheduler struct {
	*Service

	mu       sync.Mutex
	outcomes map[string]Outcome
}

// Outcome is how a scheduled run ended.
type Outcome struct {
	Success          bool            `json:"success"`
	Result           string          `json:"result"`
	ExecutedNotebook json.RawMessage `json:"executed_notebook"`
	Error            string          `json:"error"`
}

func newScheduler(p *Platform) *Scheduler {
	s := &Scheduler{Service: p.NewService("scheduler", "/api/scheduler/v1"), outcomes: map[string]Outcome{}}
	s.Handle("POST /schedules/runs/{uid}/outcome", Person, locked(&s.mu, func(r *Request) Reply {
		var outcome Outcome
		if broken := r.Decode(&outcome, "success", "result"); broken != nil {
			return broken
		}
		if first, repeated := s.outcomes[r.PathValue("uid")]; repeated && first.Success != outcome.Success {
			return r.Violation("it contradicts the outcome already stored")
		}
		s.outcomes[r.PathValue("uid")] = outcome
		return JSON(http.StatusOK, Object{"success": true})
	}))
	return s
}

// Outcome is what was stored for a schedule's run.
func (s *Scheduler) Outcome(runUID string) (Outcome, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	outcome, ok := s.outcomes[runUID]
	return outcome, ok
}
