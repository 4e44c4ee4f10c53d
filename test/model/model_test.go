package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/datalayer/datalayer-durable/durable"
)

// model does what the documentation says, in one goroutine, with no store, queue or clock.
type model struct {
	programs []block
	world    *world
	runs     map[string]*run
	version  int
	working  bool
	// now counts the script's calls, and created the runs.
	now, created int
	// passing has the runs whose cancel has yet to reach their children.
	passing []*run
	// changed is set when a run starts or ends, which may let another go on.
	changed bool
	// unspecified says why the documentation allows more than one outcome of the script.
	unspecified string

	// line has all who hold or wait for a lock, in the order in which they asked.
	line      []claim
	lockMoves []lockMove
	// turns has the runs that go one at a time, in order, and letIn counts those that the rate has let in.
	turns    []*run
	letIn    int
	schedule *schedule
}

type run struct {
	// pausers are the callers who have a part in its latest pause.
	pausers []string

	view
	id, program int
	input       input
	// failure is what the function returned, if that failed the run.
	failure error
	// records has all that the round has recorded, and way those that the latest replay came to, in order.
	records, way []*record
	inbox        []*signal
	// begun is set once there may be something to clean up after a cancel.
	begun, settled, retried bool
	endedAt                 int
	forkStep                string

	parent *run
	// children has those that a cancel reaches.
	children []*run
	// endings has its own copy of the latest ending of each child.
	endings map[*run]*ending
	// completedBeforeCancel has the uids of children.
	completedBeforeCancel []string
	policy                durable.ChildPolicy

	// source is the run that it is a fork of.
	source     *run
	admission  admission
	admitted   bool
	tenant     string
	lastResult lastResult
	// previous is the run that had its uid before.
	previous *run
	// calls has the requests that the round has sent.
	calls map[key]*outgoing
	// firstLabel is the label that the round began with.
	firstLabel string

	// movedAt is when it last did anything, and disturbedAt when another run last did something to it.
	movedAt, disturbedAt int
	disturbedBy          *run
	executing            bool
}

type signal struct {
	name, value, key string
	received         bool
	tenant           string
	starts           *orStart
	// began is set if its run began with it, and copied if a fork has it from its source.
	began, copied bool
	// callers has the value of each call of an update that waits: the first, or a repeat.
	callers []string
	answer  string
	// from is set if a run made the call.
	from *outgoing
}

func (r *run) unread(name string) *signal {
	return first(r.inbox, func(s *signal) bool { return s.name == name && !s.received })
}

// note lists the script's current call among a run's interventions.
func (r *run) note(m *model, action string) {
	r.interventions = append(r.interventions, m.intervention(action))
}

func (m *model) intervention(action string) string {
	return fmt.Sprint(action, " by ", caller(m.now), " because ", reason(m.now))
}

func newModel(programs []block) *model {
	return &model{programs: programs, world: newWorld(), runs: map[string]*run{}, version: 1, working: true}
}

// expectation is a call's answer, and all that holds once the system is at rest after it.
type expectation struct {
	answer string
	facts  []string
	// mayStall lists the runs that the library may stall instead.
	mayStall []string
}

func (m *model) apply(c call) expectation {
	if m.now++; m.working {
		m.lockMoves = nil
	}
	answer := c.make(m)
	for m.changed = m.working; m.changed; {
		m.passCancelsOn()
		m.changed = false
		m.carryOutBackfill()
		for _, r := range m.all() {
			if r.open() && m.admit(r) && !r.paused {
				m.execute(r)
			}
		}
	}
	expected := expectation{answer: answer, facts: append(m.world.log(), m.scheduleFacts()...)}
	for _, r := range m.all() {
		v := r.view
		for _, s := range filter(r.inbox, func(s *signal) bool { return !s.received }) {
			v.unreadSignals = append(v.unreadSignals, s.name+"="+s.value)
		}
		if expected.facts = append(expected.facts, v.facts(m.working)...); r.mayStall() {
			expected.mayStall = append(expected.mayStall, r.uid)
		}
	}
	return expected
}

func (m *model) all() []*run {
	return slices.SortedFunc(maps.Values(m.runs), func(a, b *run) int { return a.id - b.id })
}

func (m *model) create(workflow int, uid string, in input) *run {
	m.created++
	r := &run{view: view{uid: uid, workflow: workflowName(workflow), ending: ending{status: durable.Waiting}}, id: m.created, program: workflow, input: in}
	r.endings, r.calls, r.movedAt = map[*run]*ending{}, map[key]*outgoing{}, m.now
	m.runs[uid], m.changed = r, true
	return r
}

func (m *model) end(r *run, status durable.Status, outcome string) {
	r.ending, r.endedAt, r.paused, m.changed = ending{status, outcome}, m.now, false, true
	if r.parent != nil {
		r.parent.endings[r] = new(r.ending)
	}
	r.movedAt = m.now
	m.releaseAll(r)
	m.applyPolicies(r)
	m.passMessagesOn(r)
	m.abandonUpdates(r)
}

// ifOpen does something to a run that exists and has not ended.
func (m *model) ifOpen(uid string, do func(*run) error) error {
	switch r := m.runs[uid]; {
	case r == nil:
		return durable.ErrNotFound
	case r.status.Ended():
		return durable.ErrEnded
	default:
		return do(r)
	}
}

func (m *model) Start(workflow int, uid, text string) (bool, error) {
	switch r := m.runs[uid]; {
	case isBanned(text):
		return false, errBanned
	case r == nil:
		m.create(workflow, uid, input{Text: text}).tenant = text
		return false, nil
	case r.program != workflow:
		return false, durable.ErrUIDTaken
	}
	return true, nil
}

func (m *model) Send(uid, name, value, key string) error {
	return m.Deliver(uid, signal{name: name, value: value, key: key})
}

func (m *model) Deliver(uid string, s signal) error {
	_, err := m.deliver(uid, s.value, s)
	return err
}

// deliver returns the message as it is stored, which for a repeat is the earlier one.
func (m *model) deliver(uid, tenant string, s signal) (*signal, error) {
	r := m.runs[uid]
	if r != nil && s.starts != nil && s.starts.workflow != r.program {
		m.unspecified = "a message would start another workflow than its uid has"
	}
	s.tenant = tenant
	switch earlier := m.repeated(uid, s); {
	case isBanned(s.value):
		return nil, errBanned
	case earlier != nil && r != nil:
		return earlier, nil
	case s.starts != nil && (r == nil || !r.open()):
		r, s.began = m.succeed(uid, *s.starts, tenant), true
	case r == nil:
		return nil, durable.ErrNotFound
	case !r.open():
		return nil, durable.ErrEnded
	case isOnce(s.name) && (r.cancelled || r.settled || slices.ContainsFunc(r.inbox, func(other *signal) bool { return other.name == s.name })):
		return nil, durable.ErrSignalClosed
	}
	r.inbox = append(r.inbox, &s)
	return &s, nil
}

func (m *model) Pause(uid string) error  { return m.setPaused(uid, "pause", true) }
func (m *model) Resume(uid string) error { return m.setPaused(uid, "resume", false) }

func (m *model) setPaused(uid, action string, paused bool) error {
	return m.ifOpen(uid, func(r *run) error {
		if paused && r.cancelled {
			return durable.ErrConflict
		}
		if !r.paused {
			r.pausers = nil
		}
		if by := caller(m.now); r.paused != paused || paused && !slices.Contains(r.pausers, by) {
			r.paused, r.pausers = paused, append(r.pausers, by)
			r.note(m, action)
		}
		return nil
	})
}

func (m *model) Deploy(next bool) {
	if m.hasCancelsToPass(func(child *run) bool {
		return slices.ContainsFunc(m.all(), func(r *run) bool { return r.parent == child })
	}) {
		m.unspecified = "a cancel on its way down races with the ending of a grandchild"
	}
	if m.working = true; next {
		m.version++
	}
}

func (m *model) StopWorkers() { m.working = false }

func (m *model) Expire() {
	if m.hasCancelsToPass(func(*run) bool { return true }) {
		m.unspecified = "the worker that deletes runs may also pass cancels on"
	}
	if !m.working && m.schedule != nil && m.schedule.backfill != nil {
		m.unspecified = "the worker that deletes runs may also carry out a backfill"
	}
	maps.DeleteFunc(m.runs, func(_ string, r *run) bool { return r.status.Ended() })
}
