package verdict

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/internal/journal"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// doubt is a way in which going on could repeat, skip or swap work.
type doubt struct {
	kind     doubtKind
	recorded *journal.Operation
	reached  *Event
	// passed is set if the code has certainly gone past the recorded operation's place.
	passed bool
	// returned is set if the function returned before the recorded operation.
	returned bool
	// goneBranch is the name of the outermost branch around the recorded operation that the code never started.
	goneBranch string
}

type doubtKind uint8

const (
	// diverged is the same build going another way.
	diverged doubtKind = iota
	// replaced is a missed record and a new operation that may be one and the same.
	replaced
	// unreached is a record beyond where the code stops.
	unreached
	// fewer, more and crossed are look-alikes whose count, or whose neighbour, has changed.
	fewer
	more
	crossed
	// later is an anonymous operation that the code reaches only beyond the last anchor.
	later
	otherTimeout
)

const patchIt = `wrap the change in: if ctx.Patched("a-name-for-it") { new code } else { old code }`

func (j *judge) stall(d *doubt) durabletype.Verdict {
	if op := d.recorded; op != nil && j.byPath[op.Branch] == nil {
		d.goneBranch = nextBranch(j.owner(op).path, op.Branch)
	}
	reason, remedy := d.explain()
	m := message{reason: reason, recorded: "nothing at this place", reached: "nothing in its place", remedy: remedy,
		accepted: "each record answers the next operation of its name, new operations are done, and the other records are dropped"}
	if d.recorded != nil {
		if m.recorded = Describe(d.recorded.Key, d.recorded.Digest); len(j.missed) > 1 {
			m.recorded += fmt.Sprintf(" (of %d records that the code did not reach)", len(j.missed))
		}
	}
	if e := d.reached; e != nil {
		m.reached = e.Describe()
	} else if d.returned {
		m.reached = "the end of its function"
	}
	if j.Undecided != "" && (d.kind == replaced || d.kind == unreached) && !d.passed {
		m.reason, m.undecided = "undecided: "+m.reason, j.Undecided
		m.remedy = "if the new operation's real answer leads on to the records, accept; otherwise " + m.remedy
	}
	if j.Cancelled && d.kind == replaced && !d.passed {
		m.reason = "the run is cancelled, and " + m.reason
		m.remedy = "if the code returns because the cancel fails the new operation, " + patchIt + "; if not: " + m.remedy
		m.accepted += ", so the run may end without cleaning up after them"
	}
	guessed := j.find(func(e *Event) bool { return e.Guessed && e.latest != frontier && !e.Stood }) != nil
	return durabletype.Verdict{Outlook: durabletype.Stalls, Reason: m.reason, Provisional: guessed && !j.SameBuild, Cause: m.cause()}
}

// explain says what the doubt is, and what would settle it for every run.
func (d *doubt) explain() (reason, remedy string) {
	var recorded, reached string
	if d.recorded != nil {
		recorded = shortName(d.recorded.Key)
	}
	if d.reached != nil {
		reached = shortName(d.reached.Key)
	}
	switch d.kind {
	case diverged:
		return "the same build went another way than before, at " + cmp.Or(recorded, reached),
			"between steps the function must do the same thing every time; move the clock, chance, I/O, settings and the order of maps into steps"
	case replaced:
		return fmt.Sprintf("%s is new, and the recorded %s is not reached", reached, withoutArticle(recorded)), d.replacedRemedy()
	case unreached:
		return "the code stops short of the recorded " + withoutArticle(recorded), d.removedLine() + "; otherwise " + patchIt
	case fewer:
		return fmt.Sprintf("the code has fewer of %s than were recorded, and which is which can't be told", recorded),
			d.removedLine() + "; otherwise " + patchIt
	case more:
		if remedy = patchIt; !d.reached.Anonymous {
			remedy = "give the new one a name of its own, or " + patchIt
		}
		return fmt.Sprintf("the code has more of %s than were recorded, and which is which can't be told", recorded), remedy
	case crossed:
		return fmt.Sprintf("%s has another number of %s before it than was recorded", reached, recorded), patchIt
	case later:
		return fmt.Sprintf("the code reaches %s later than it was recorded, so it may be another one", recorded),
			d.removedLine() + "; if it was moved, " + patchIt
	default:
		return recorded + " timed out after another time than the code now gives", d.removedLine() + "; otherwise " + patchIt
	}
}

func (d *doubt) replacedRemedy() string {
	old, now := d.recorded.Key, d.reached.Key
	var lines []string
	if heir := nextBranch(sharedBranch(old, now), now.Branch); d.goneBranch != "" && heir != "" && old.Name == now.Name {
		lines = append(lines, fmt.Sprintf("if %q is the Go or Map that was %q, give it the option durable.Was(%[2]q)", heir, d.goneBranch))
	} else if old.Kind == durabletype.KindStep && now.Kind == old.Kind {
		lines = append(lines, fmt.Sprintf("if they are the same step, give %q the option %s", d.reached.Name, wasLine(old, now)))
	}
	if d.passed && (now.Kind == durabletype.KindStep || now.Kind == durabletype.KindChild) {
		lines = append(lines, fmt.Sprintf("if %q is new, give it the option durable.Added()", d.reached.Name))
	}
	return strings.Join(append(lines, d.removedLine(), "otherwise "+patchIt), "; ")
}

// nextBranch returns the name of the branch that comes next on the way from one down to another, if any.
func nextBranch(from, to string) (name string) {
	for ; to != from; to = journal.Parent(to) {
		name = journal.BranchKey(to).Name
	}
	return name
}

// sharedBranch returns the path of the innermost branch that has both operations in it or below it.
func sharedBranch(a, b durabletype.Key) string {
	shared := b.Branch
	for !a.Within(shared) {
		shared = journal.Parent(shared)
	}
	return shared
}

// wasLine is the option by which the step at now takes the records at old.
func wasLine(old, now durabletype.Key) string {
	arguments := strconv.Quote(old.Name)
	if below := branchNames(old.Branch[len(sharedBranch(old, now)):]); len(below) > 1 || len(below) == 1 && below[0] != old.Name {
		for _, name := range below {
			arguments += ", " + strconv.Quote(name)
		}
	}
	return "durable.Was(" + arguments + ")"
}

func (d *doubt) removedLine() string {
	if d.goneBranch != "" {
		return fmt.Sprintf("if its branch was removed, put ctx.Removed(%q) where that was", d.goneBranch)
	}
	return fmt.Sprintf("if it was removed, put ctx.Removed(%q) where it was", d.recorded.Name)
}

// Late is the cause of a stall at an anonymous operation whose only record is one that was dropped.
func Late(dropped *journal.Operation, reached *Event) *durabletype.Error {
	return doubtAt(&doubt{kind: later, recorded: dropped, reached: reached}, "the record answers it")
}

// Moved is the cause of a stall at a new step that has the name of one dropped in a branch nearby.
func Moved(dropped *journal.Operation, reached *Event) *durabletype.Error {
	return doubtAt(&doubt{kind: replaced, recorded: dropped, reached: reached, passed: true}, "the step is done again")
}

// Contested is the cause of a stall at a step whose former records several branches claim.
func Contested(reached *Event) *durabletype.Error {
	return durabletype.ErrMismatch.Withf("branches that run at once each say that their step was %q, and which record is whose can't be told\n"+
		"  reached:     %s\n  to settle:   in place of Was, %s", reached.Former, reached.Describe(), patchIt)
}

func doubtAt(d *doubt, accepted string) *durabletype.Error {
	reason, remedy := d.explain()
	return message{
		reason: reason, recorded: Describe(d.recorded.Key, d.recorded.Digest), reached: d.reached.Describe(), remedy: remedy, accepted: accepted,
	}.cause()
}

type message struct{ reason, recorded, reached, undecided, remedy, accepted string }

func (m message) cause() *durabletype.Error {
	if m.undecided != "" {
		m.reached += "\n  and then:    " + m.undecided
	}
	return durabletype.ErrMismatch.Withf("%s\n  recorded:    %s\n  reached:     %s\n  to settle:   %s\n  if accepted: %s",
		m.reason, m.recorded, m.reached, m.remedy, m.accepted)
}

// Describe names the event's operation, and says where the code has it.
func (e *Event) Describe() string {
	key := e.Key
	if key.Branch, key.Name = e.Branch, e.Name; journal.FoundByDigest(key) {
		key.Occurrence = 0 // That of a new one says nothing of where it is.
	}
	return Describe(key, e.Digest) + ", at " + e.Site()
}

// Describe names an operation for people.
func Describe(key durabletype.Key, digest string) string {
	text := shortName(key)
	if key.Kind == durabletype.KindWait && digest != "" {
		text += " of " + digest
	}
	if key.Occurrence > 0 {
		text += fmt.Sprintf(", number %d", key.Occurrence+1)
	}
	if key.Branch != "" {
		text += ", in branch " + strings.Join(branchNames(key.Branch), "/")
	}
	return text
}

// shortName names an operation without its branch and its number.
func shortName(key durabletype.Key) string {
	prefix, rest, _ := strings.Cut(key.Name, ":")
	token, isReply := journal.RepliedTo(key)
	switch {
	case key.Kind == durabletype.KindWait && key.Name == journal.Sleep:
		return "a sleep"
	case key.Kind == durabletype.KindWait && store.IsSent(key.Name):
		return fmt.Sprintf("a receive of %q", rest)
	case key.Kind == durabletype.KindWait && prefix == durabletype.OnLock:
		return fmt.Sprintf("the lock %q", rest)
	case isReply:
		return fmt.Sprintf("an answer to %q", strings.TrimSuffix(rest, ":"+token.String()))
	case key.Kind == durabletype.KindMark && prefix+":" == journal.PatchPrefix:
		return fmt.Sprintf("Patched(%q)", rest)
	case key.Kind == durabletype.KindMark && prefix == string(store.PublishedStream):
		return fmt.Sprintf("an append to %q", rest)
	case key.Kind == durabletype.KindMark && prefix+":" == journal.LabelsPrefix:
		return fmt.Sprintf("a set of the labels %q", rest)
	case key.Kind == durabletype.KindMark && prefix == string(store.PublishedState):
		return fmt.Sprintf("a set of %q", rest)
	}
	return fmt.Sprintf("%s %q", key.Kind, key.Name)
}

func withoutArticle(name string) string {
	if article, rest, _ := strings.Cut(name, " "); article == "a" || article == "an" || article == "the" {
		return rest
	}
	return name
}

func branchNames(path string) (names []string) {
	for escaped := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if name, _ := url.PathUnescape(escaped); name != "" {
			names = append(names, name)
		}
	}
	return names
}
