package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/internal/names"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

// TryRequests tries each request on the catalog, and starts nothing. If any has an unknown name, it also returns the
// file that would be needed: the current one, with a rename where a known name has the same stem, and
// [catalog.Undecided] where none has.
func TryRequests(entries []*catalog.Entry, current catalog.NamesFile, requests []Request) (findings []Finding, needed catalog.NamesFile) {
	byWorkflow, strangers := map[string][]Request{}, map[string]int{}
	for _, request := range requests {
		if at, _ := names.Find(request.Workflow, entries, func(e *catalog.Entry) string { return e.Name }); at >= 0 {
			byWorkflow[entries[at].Name] = append(byWorkflow[entries[at].Name], request)
		} else {
			strangers[request.Workflow]++
		}
	}
	for _, entry := range entries {
		t := trial{entry: entry, names: current.For(entry), problems: map[string]int{}}
		findings = append(findings, t.run(byWorkflow[entry.Name])...)
		if len(t.added) > 0 {
			if needed == nil {
				needed = catalog.NamesFile{}
				maps.Copy(needed, current)
			}
			needed[entry.Name] = t.addTo(current[entry.Name])
		}
	}
	for _, workflow := range slices.Sorted(maps.Keys(strangers)) {
		findings = append(findings, Finding{"requests of " + workflow, Mismatch, fmt.Sprintf("%d name a workflow that the catalog lacks", strangers[workflow])})
	}
	return findings, needed
}

// trial is the requests of one workflow.
type trial struct {
	entry *catalog.Entry
	// names has the proposals so far, so that the values behind a renamed key are tried too.
	names    catalog.CallerNames
	added    []proposal
	problems map[string]int
}

// proposal is a line that the file lacks.
type proposal struct {
	// what is "argument", "signal", or the name of the signal whose payload has the key.
	what, theirs, ours, nearest string
}

const (
	anArgument = "argument"
	aSignal    = "signal"
)

func (t *trial) run(requests []Request) (findings []Finding) {
	subject, signals := "requests of "+t.entry.Name, 0
	for _, request := range requests {
		try := t.start
		if request.Signal != "" {
			try, signals = t.signal, signals+1
		}
		if err := try(request); err != nil {
			t.problems[err.Error()]++
		}
	}
	for _, p := range t.added {
		kind := p.what
		if kind != anArgument && kind != aSignal {
			kind += "'s key"
		}
		advice := "it seems to be " + p.ours
		if p.ours == catalog.Undecided {
			advice = "decide what it means; the nearest known is " + p.nearest
		}
		findings = append(findings, Finding{subject, Mismatch, fmt.Sprintf("%s %.100q is unknown: %s", kind, p.theirs, advice)})
	}
	for _, problem := range slices.Sorted(maps.Keys(t.problems)) {
		findings = append(findings, Finding{subject, Mismatch, fmt.Sprintf("%d would be refused: %s", t.problems[problem], problem)})
	}
	switch {
	case findings != nil:
		return findings
	case len(requests) == 0:
		return []Finding{{subject, Unset, "there is none to try, so its names are unproven"}}
	}
	return []Finding{{subject, OK, fmt.Sprintf("%d starts and %d signals are accepted", len(requests)-signals, signals)}}
}

func (t *trial) start(request Request) error {
	arguments, err := t.read(anArgument, t.entry.Arguments, t.names.Arguments, request.Body)
	if err == nil {
		// Missing settings have a finding of their own.
		if bad, ok := errors.AsType[*catalog.FieldError](t.entry.Ready(arguments)); ok {
			err = bad
		}
	}
	return err
}

func (t *trial) signal(request Request) error {
	signal, err := t.entry.FindSignal(request.Signal, t.names.Signals)
	if t.propose(aSignal, err, t.entry.SignalNames(), t.names.Signals) {
		signal, err = t.entry.FindSignal(request.Signal, t.names.Signals)
	}
	if errors.Is(err, catalog.ErrSignalIgnored) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := t.read(signal.Name, signal.Payload, t.names.Payloads[signal.Name], request.Body); err != nil {
		return fmt.Errorf("%s: %w", signal.Name, err)
	}
	return nil
}

// read goes on until no key is unknown, since a renamed object may have unknown keys of its own.
func (t *trial) read(what string, shape catalog.Shape, renames catalog.Renames, body []byte) ([]byte, error) {
	for {
		checked, err := shape.Check(body, renames)
		if !t.propose(what, err, shape.Keys, renames) {
			return checked, err
		}
	}
}

// propose adds to renames each name that err says is unknown, and reports whether there was any.
func (t *trial) propose(what string, err error, known []string, renames catalog.Renames) bool {
	refusal, ok := errors.AsType[*catalog.FieldError](err)
	if !ok || len(refusal.Unknown) == 0 {
		return false
	}
	taken := refusal.Given
	for _, theirs := range refusal.Unknown {
		p := proposal{what: what, theirs: theirs, ours: catalog.Undecided, nearest: "none"}
		if len(known) > 0 {
			p.nearest = spelling.Nearest(theirs, known)
		}
		renames[theirs] = nil
		// A signal may be sent without the prefix that ours has, as in pause for executions.pause.
		fits := func(ours string) bool {
			short := ours[strings.LastIndex(ours, ".")+1:]
			return spelling.Stem(ours) == spelling.Stem(theirs) || what == aSignal && spelling.Stem(short) == spelling.Stem(theirs)
		}
		// One that came in the same request must mean something else.
		if ours := spelling.Only(known, fits); ours != "" && !slices.Contains(taken, ours) {
			p.ours, renames[theirs], taken = ours, &ours, append(taken, ours)
		}
		t.added = append(t.added, p)
	}
	return true
}

// addTo returns a section of the file with the proposals in it.
func (t *trial) addTo(section catalog.CallerNames) catalog.CallerNames {
	with := func(renames catalog.Renames, p proposal) catalog.Renames {
		grown := catalog.Renames{p.theirs: &p.ours}
		maps.Copy(grown, renames)
		return grown
	}
	payloads := map[string]catalog.Renames{}
	maps.Copy(payloads, section.Payloads)
	for _, p := range t.added {
		switch p.what {
		case anArgument:
			section.Arguments = with(section.Arguments, p)
		case aSignal:
			section.Signals = with(section.Signals, p)
		default:
			payloads[p.what] = with(payloads[p.what], p)
		}
	}
	section.Payloads = payloads
	return section
}
