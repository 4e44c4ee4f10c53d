package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/internal/backendrule"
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
	var queues []string
	for _, entry := range entries {
		queues = append(queues, entry.Queue)
	}
	queues = slices.Compact(slices.Sorted(slices.Values(queues)))
	for _, entry := range entries {
		t := trial{entry: entry, queues: queues, names: current.For(entry), problems: map[string]int{}}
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
	// queues are those of the whole catalog, since a start may name any.
	queues []string
	// names has the proposals so far, so that the values behind a renamed key are tried too.
	names catalog.CallerNames
	added []proposal
	// problems counts the requests that each sentence is true of.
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
			t.problems["would be refused: "+err.Error()]++
		}
		for _, field := range request.Stray {
			t.problems[fmt.Sprintf("have the field %.100q, which is not read: callers must send it among the arguments or in the payload", field)]++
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
		findings = append(findings, Finding{subject, Mismatch, fmt.Sprintf("%d %s", t.problems[problem], problem)})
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
	return cmp.Or(err, backendrule.CheckQueue(names.Queue(request.Queue), t.queues))
}

func (t *trial) signal(request Request) error {
	signal, err := t.entry.FindSignal(request.Signal, t.names.Signals)
	if t.propose(aSignal, err, t.entry.SignalNames(), nil, t.names.Signals) {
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
		if !t.propose(what, err, shape.Keys, shape.Aliases, renames) {
			return checked, err
		}
	}
}

// propose adds to renames each name that err says is unknown, and reports whether there was any.
func (t *trial) propose(what string, err error, known []string, aliases, renames catalog.Renames) bool {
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
		// A key that the same request fills, wholly or in part, must mean something else.
		ours := meant(what, theirs, known, aliases)
		if ours != "" && !slices.ContainsFunc(taken, func(key string) bool { return key == ours || strings.HasPrefix(key, ours+".") }) {
			p.ours, renames[theirs], taken = ours, &ours, append(taken, ours)
		}
		t.added = append(t.added, p)
	}
	return true
}

// meant returns the only known name that has their name's stem, or else the one whose alias has. It is "" if there is none.
func meant(what, theirs string, known []string, aliases catalog.Renames) string {
	// A signal may be sent without the prefix that ours has, as in pause for executions.pause.
	fits := func(ours string) bool {
		short := ours[strings.LastIndex(ours, ".")+1:]
		return spelling.Stem(ours) == spelling.Stem(theirs) || what == aSignal && spelling.Stem(short) == spelling.Stem(theirs)
	}
	if slices.ContainsFunc(known, fits) {
		return spelling.Only(known, fits)
	}
	return spelling.Only(known, func(ours string) bool {
		for alias, key := range aliases {
			if key != nil && *key == ours && fits(alias) {
				return true
			}
		}
		return false
	})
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
