package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/internal/jsonfile"
	"github.com/datalayer/datalayer-durable/internal/names"
	"github.com/datalayer/datalayer-durable/internal/spelling"
)

const (
	// NamesSetting is the variable that names a [NamesFile].
	NamesSetting = "DATALAYER_DURABLE_NAMES_FILE"
	// NamesAdvice ends the refusal of an unknown name.
	NamesAdvice = "an operator can rename or ignore a name in " + NamesSetting
	// EveryWorkflow is the section of a [NamesFile] that holds for all workflows, unless their own says otherwise.
	EveryWorkflow = "*"
	// Undecided stands in a proposed file where a person has to choose. A file that still has it is refused.
	Undecided = "?"
)

// Renames maps the names that callers send to ours. A name that maps to nil is ignored.
type Renames map[string]*string

// reachInto reports whether some key inside an object is renamed.
func (r Renames) reachInto(object string) bool {
	for key := range r {
		if strings.HasPrefix(key, object+".") {
			return true
		}
	}
	return false
}

// CallerNames says what callers call one workflow's arguments and signals.
type CallerNames struct {
	Arguments Renames `json:"arguments,omitempty"`
	Signals   Renames `json:"signals,omitempty"`
	// Payloads is by our name of the signal.
	Payloads map[string]Renames `json:"payloads,omitempty"`
}

// NamesFile is an operator's [CallerNames], by workflow.
type NamesFile map[string]CallerNames

// ParseNames reads a file, and refuses one that names anything that the entries lack. It is returned in our spelling.
func ParseNames(content []byte, entries []*Entry) (NamesFile, error) {
	var written NamesFile
	if err := jsonfile.Decode(content, &written); err != nil {
		return nil, fmt.Errorf("it is not a JSON object of workflows, each with arguments, signals or payloads: %w", err)
	}
	file, workflows := NamesFile{}, []string{EveryWorkflow}
	for _, entry := range entries {
		workflows = append(workflows, entry.Name)
	}
	for _, section := range slices.Sorted(maps.Keys(written)) {
		workflow, err := knownName("workflow", section, workflows)
		if err != nil {
			return nil, err
		}
		if _, twice := file[workflow]; twice {
			return nil, fmt.Errorf("%s is there twice", workflow)
		}
		covered := slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return workflow != EveryWorkflow && e.Name != workflow })
		if file[workflow], err = written[section].checked(covered); err != nil {
			return nil, fmt.Errorf("%s: %w", workflow, err)
		}
	}
	for _, entry := range entries {
		if err := file.checkGeneral(entry); err != nil {
			return nil, fmt.Errorf("%s: %w", EveryWorkflow, err)
		}
	}
	return file, nil
}

// checkGeneral refuses a line for every workflow that would change a name which this one understands. A line that
// was meant to ignore one workflow's unknown timeout would otherwise drop another's real one.
func (f NamesFile) checkGeneral(entry *Entry) error {
	own, merged := f[entry.Name], f.For(entry)
	check := func(what string, own, merged Renames, known []string, aliases Renames) error {
		for _, theirs := range slices.Sorted(maps.Keys(merged)) {
			meant := aliases[theirs]
			if slices.Contains(known, theirs) {
				meant = &theirs
			}
			if _, chosen := own[theirs]; !chosen && meant != nil && (merged[theirs] == nil || *merged[theirs] != *meant) {
				return fmt.Errorf("%s %q already means something to %s: move the line to the workflows that it is for", what, theirs, entry.Name)
			}
		}
		return nil
	}
	problems := []error{
		check("argument", own.Arguments, merged.Arguments, entry.Arguments.Keys, entry.Arguments.Aliases),
		check("signal", own.Signals, merged.Signals, entry.SignalNames(), nil),
	}
	for _, signal := range entry.Signals {
		problems = append(problems, check("payload key", own.Payloads[signal.Name], merged.Payloads[signal.Name], signal.Payload.Keys, signal.Payload.Aliases))
	}
	return errors.Join(problems...)
}

func knownName(what, name string, known []string) (string, error) {
	if name == Undecided {
		return "", fmt.Errorf("%q is still to be decided: give our name for it, or null to ignore it", Undecided)
	}
	match, err := names.Match(name, known)
	if match == "" && err == nil {
		err = fmt.Errorf("there is no %s %q (nearest known: %s)", what, name, spelling.Nearest(name, known))
	}
	return match, err
}

func (c CallerNames) checked(entries []*Entry) (checked CallerNames, err error) {
	var arguments, signals []string
	payloads := map[string][]string{}
	for _, entry := range entries {
		arguments = append(arguments, entry.Arguments.Keys...)
		for _, signal := range entry.Signals {
			signals, payloads[signal.Name] = append(signals, signal.Name), append(payloads[signal.Name], signal.Payload.Keys...)
		}
	}
	if checked.Arguments, err = c.Arguments.checked("argument", arguments); err != nil {
		return checked, err
	}
	if checked.Signals, err = c.Signals.checked("signal", signals); err != nil {
		return checked, err
	}
	checked.Payloads = map[string]Renames{}
	for written, renames := range c.Payloads {
		signal, err := knownName("signal", written, signals)
		if err != nil {
			return checked, fmt.Errorf("payloads: %w", err)
		}
		if _, twice := checked.Payloads[signal]; twice {
			return checked, fmt.Errorf("payloads: %s is there twice", signal)
		}
		if checked.Payloads[signal], err = renames.checked("payload key", payloads[signal]); err != nil {
			return checked, fmt.Errorf("%s: %w", signal, err)
		}
	}
	return checked, nil
}

func (r Renames) checked(what string, known []string) (Renames, error) {
	checked := Renames{}
	for _, theirs := range slices.Sorted(maps.Keys(r)) {
		if _, twice := checked[normalKey(theirs)]; twice {
			return nil, fmt.Errorf("%s %q is there twice", what, theirs)
		}
		checked[normalKey(theirs)] = nil
		if r[theirs] != nil {
			ours, err := knownName(what, *r[theirs], known)
			if err != nil {
				return nil, fmt.Errorf("%s %q: %w", what, theirs, err)
			}
			checked[normalKey(theirs)] = &ours
		}
	}
	return checked, nil
}

// For is what the file says of one entry.
func (f NamesFile) For(entry *Entry) CallerNames {
	own, every := f[entry.Name], f[EveryWorkflow]
	merged := CallerNames{
		Arguments: own.Arguments.over(every.Arguments, entry.Arguments.Keys),
		Signals:   own.Signals.over(every.Signals, entry.SignalNames()), Payloads: map[string]Renames{},
	}
	for _, signal := range entry.Signals {
		merged.Payloads[signal.Name] = own.Payloads[signal.Name].over(every.Payloads[signal.Name], signal.Payload.Keys)
	}
	return merged
}

// over adds the general renames that r lacks, but for those to a name that is not known here.
func (r Renames) over(general Renames, known []string) Renames {
	merged := Renames{}
	for theirs, ours := range general {
		if ours == nil || slices.Contains(known, *ours) {
			merged[theirs] = ours
		}
	}
	maps.Copy(merged, r)
	return merged
}

// ErrSignalIgnored says that an operator has chosen to drop the signal.
var ErrSignalIgnored = errors.New("the signal is ignored")

// FindSignal returns the signal that a caller means, [ErrSignalIgnored], or a [FieldError] for an unknown one.
func (e *Entry) FindSignal(name string, renames Renames) (SignalInfo, error) {
	if ours, renamed := renames[normalKey(name)]; renamed {
		if ours == nil {
			return SignalInfo{}, ErrSignalIgnored
		}
		name = *ours
	}
	known := e.SignalNames()
	match, err := names.Match(name, known)
	if signal, ok := e.Signal(match); ok || err != nil {
		return signal, err
	}
	problem := fmt.Sprintf("%s has no signal %.100q; its signals are %q", e.Name, name, known)
	if len(known) > 1 {
		problem += ", of which the nearest is " + spelling.Nearest(name, known)
	}
	return SignalInfo{}, &FieldError{Problem: problem + "; " + NamesAdvice, Unknown: []string{normalKey(name)}}
}
