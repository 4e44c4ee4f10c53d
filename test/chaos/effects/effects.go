// Package effects is the crash suite's record of what workflow code did, kept outside the database.
// All processes append to one file, so its order is the order in which things happened, and a line
// that was written survives SIGKILL.
package effects

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Kind says what happened.
type Kind string

// The kinds of effect.
const (
	// Began is a step's function being called. Value is unique to the call, and Key is its idempotency key.
	Began Kind = "began"
	// Ended is that call returning Value, or failing with it as planned.
	Ended Kind = "ended"
	// TimedOut is a statement of that call running into one of the role's timeouts.
	TimedOut Kind = "timed-out"
	// Attempt is that call being told that it is not the first attempt. Value is its number.
	Attempt Kind = "attempt"
	// Reached is workflow code coming to a sleep.
	Reached Kind = "reached"
	// Woke is workflow code going on from a sleep, other than in a replay or a rehearsal.
	Woke Kind = "woke"
	// Saw is workflow code being handed an operation's outcome, on replay too.
	Saw Kind = "saw"
	// SawFailure is Saw for a failure that ends the run, and that a retry is to do again.
	SawFailure Kind = "saw-failure"
	// Recovered is a claim of a run whose last worker was lost. Path is the run's uid.
	Recovered Kind = "recovered"
	// Stalled is a stall of the run whose uid is Path. Value is the cause's code, and Key the process's build.
	Stalled Kind = "stalled"
)

// Effect is one line of the log.
type Effect struct {
	At      time.Time
	Process string
	Kind    Kind
	// Path is a run's uid, a slash and an operation's name.
	Path       string
	Value, Key string
}

// Log is one process's way to the file.
type Log struct {
	file    *os.File
	process string
}

// Open creates the file if need be.
func Open(path, process string) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return &Log{file, process}, err
}

// Add appends an effect, dated now. It panics if it can't, since a gap would mislead the checker.
func (l *Log) Add(e Effect) {
	if _, err := fmt.Fprintf(l.file, "%d\t%s\t%s\t%s\t%s\t%s\n", time.Now().UnixNano(), l.process, e.Kind, e.Path, e.Value, e.Key); err != nil {
		panic(err)
	}
}

// Read returns the effects so far, in order.
func Read(path string) ([]Effect, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var all []Effect
	for line := range strings.Lines(string(content)) {
		line, whole := strings.CutSuffix(line, "\n")
		if !whole {
			break // It is being written.
		}
		fields := strings.Split(line, "\t")
		at, err := strconv.ParseInt(fields[0], 10, 64)
		if err != nil || len(fields) != 6 {
			return nil, fmt.Errorf("%s: line %d is damaged: %q", path, len(all)+1, line)
		}
		all = append(all, Effect{time.Unix(0, at), fields[1], Kind(fields[2]), fields[3], fields[4], fields[5]})
	}
	return all, nil
}
