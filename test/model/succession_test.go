package model

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// orStart is the run that a message starts, if its uid has no open one.
type orStart struct {
	workflow int
	text     string
}

// canStartAgain reports whether scripts may give a uid to several runs in turn.
var canStartAgain = regexp.MustCompile(`^run[1-6]$`).MatchString

// earlierAlias is what scripts call a run once the next has taken its uid.
func earlierAlias(uid string, in input) string {
	text, _, _ := strings.Cut(in.Text, " ")
	return sharedUID(uid) + "~" + text
}

// sharedUID is the uid that a run had while it was open.
func sharedUID(uid string) string {
	uid, _, _ = strings.Cut(uid, "~")
	return uid
}

func (s signal) String() string {
	text := s.name + "=" + s.value + when(s.key != "", " with key "+s.key)
	if s.starts != nil {
		text += fmt.Sprintf(" or start %s with %s", workflowName(s.starts.workflow), s.starts.text)
	}
	return text
}

func (s signal) options() (options []durable.Option) {
	if s.key != "" {
		options = append(options, durable.IdempotencyKey(s.key))
	}
	if s.starts != nil {
		options = append(options, workflow(s.starts.workflow).OrStart(input{Text: s.starts.text}))
	}
	return options
}

func (a *author) maybeOrStart(m *model, r *run) *orStart {
	if !canStartAgain(r.uid) || len(m.runs) >= maxRuns || !a.oneIn(3) {
		return nil
	}
	return &orStart{r.program, a.name("in")}
}

func successionCalls(a *author, m *model, target picker) []choice[call] {
	reusable := func(r *run) bool { return canStartAgain(r.uid) }
	reuse := func() (uid string, workflow int) {
		if r := target(reusable); reusable(r) {
			return r.uid, r.program
		}
		return "run1", 0
	}
	return []choice[call]{
		{m.ifRoom(20), func() call {
			uid, workflow := reuse()
			s := signal{name: "ping", value: a.name("x"), key: pick(a, "", "", "k1", "k2"), starts: &orStart{workflow, a.name("in")}}
			return call{fmt.Sprint("send ", uid, " ", s), func(sys system) string { return codeOf(sys.Deliver(uid, s)) }}
		}},
		{m.ifRoom(4), func() call {
			uid, workflow := reuse()
			text := a.name("in")
			return call{fmt.Sprintf("start %s again as %s with %s", workflowName(workflow), uid, text), func(s system) string {
				return created(s.StartAgain(workflow, uid, text))
			}}
		}},
	}
}

func (m *model) StartAgain(workflow int, uid, text string) (bool, error) {
	if r := m.runs[uid]; r == nil || r.open() || r.program != workflow {
		return m.Start(workflow, uid, text)
	}
	m.succeed(uid, orStart{workflow, text}, text)
	return false, nil
}

// awaitsRun reports whether a message is unread, and would start a run to read it.
func (s *signal) awaitsRun() bool { return s.starts != nil && !s.received && s.answer == "" }

// keepsMessages reports whether a run has read none of the messages that it began with, and has had no other.
func (r *run) keepsMessages() bool {
	return !slices.ContainsFunc(r.inbox, func(s *signal) bool { return s.starts != nil && (s.received || !s.began) })
}

// succeed gives a uid to a new run, with the messages that await one.
func (m *model) succeed(uid string, start orStart, tenant string) *run {
	earlier := m.runs[uid]
	if earlier != nil {
		if earlier.uid = earlierAlias(uid, earlier.input); m.runs[earlier.uid] != nil {
			m.unspecified = "two earlier runs have one alias"
		}
		m.runs[earlier.uid] = earlier
	}
	next := m.create(start.workflow, uid, input{Text: start.text})
	if next.tenant = tenant; earlier != nil && (!earlier.keepsMessages() || earlier.status == durable.Failed) {
		next.inbox = filter(earlier.inbox, (*signal).awaitsRun)
		earlier.inbox = filter(earlier.inbox, func(s *signal) bool { return !s.awaitsRun() })
	}
	if earlier != nil {
		next.previous, next.lastResult = earlier, earlier.lastResult.after(earlier)
	}
	for _, s := range next.inbox {
		s.began = true
	}
	return next
}

// repeated returns the message of which another is a repeat, if a run of that uid which is still stored took it.
// The key of a Once signal holds for its run and the next.
func (m *model) repeated(uid string, s signal) *signal {
	for _, r := range m.all() {
		earlier := first(r.inbox, func(other *signal) bool { return other.name == s.name && other.key == s.key })
		if earlier != nil && s.key != "" && sharedUID(r.uid) == sharedUID(uid) && (r.uid == uid || !isOnce(s.name) || m.runs[uid] != nil && m.runs[uid].previous == r) {
			return earlier
		}
	}
	return nil
}

// passMessagesOn starts the next run, if one has ended with messages unread that ask for that.
func (m *model) passMessagesOn(r *run) {
	if !m.working && slices.ContainsFunc(r.inbox, func(s *signal) bool { return s.starts != nil }) {
		m.unspecified = "it takes a worker to settle whether messages pass on, and callers wait for that"
	}
	unread := filter(r.inbox, (*signal).awaitsRun)
	if slices.ContainsFunc(unread, func(s *signal) bool { return s.copied }) {
		m.unspecified = "whether a fork passes on its copy of a message"
	}
	if len(unread) > 0 && !r.keepsMessages() {
		m.succeed(r.uid, *unread[0].starts, unread[0].tenant)
	}
}

func (d *deployment) StartAgain(i int, uid, text string) (bool, error) {
	return d.start(d.client(), i, uid, text, durable.StartAgain())
}

func (d *deployment) Deliver(uid string, s signal) error {
	return d.send(d.client(), d.uid(uid), s)
}
