// Package failure turns the errors and panics of users' code into the form that is stored.
package failure

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
	"github.com/datalayer/datalayer-durable/engine/store"
)

// Refusal marks an error that no retry policy applies to.
type Refusal struct{ error }

// Refuse wraps err as a [Refusal].
func Refuse(err error) error {
	if err == nil {
		return nil
	}
	return Refusal{err}
}

// Unwrap returns the error that was marked.
func (r Refusal) Unwrap() error { return r.error }

const maxErrorText = 64 << 10

// Of reduces err to what can be stored: the first code in its chain, and its whole text.
func Of(err error) *durabletype.Error {
	failure := durabletype.Error{Message: err.Error()}
	if coded, ok := errors.AsType[*durabletype.Error](err); ok {
		failure = *coded
		if text := err.Error(); text != coded.Error() {
			// Error puts the step's name back in front.
			failure.Message = strings.Replace(text, "step "+coded.Step+": ", "", 1)
		}
	}
	failure.Code = cmp.Or(failure.Code, durabletype.ErrFailed.Code)
	failure.Message = Cut(failure.Message, maxErrorText)
	return &failure
}

// Cut shortens a text that has more than so many bytes, and says that it did.
func Cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + " [cut]"
}

// NoSignal is the error of a receive that timed out.
func NoSignal(topic string) *durabletype.Error {
	kind, name := store.SplitTopic(topic)
	return durabletype.ErrTimeout.Withf("no %q %s came in time", name, kind)
}

// Sources has the Seq of the record behind each error that a run's operations have returned. An error is known by its
// address, which survives wrapping and joining, and can't pass into what is stored.
type Sources map[*durabletype.Error]int

// In returns the sources of all the errors that err is, wraps or joins, in order.
func (s Sources) In(err error) []int {
	found := map[int]bool{}
	for pending := []error{err}; len(pending) > 0; pending = pending[1:] {
		switch err := pending[0].(type) { //nolint:errorlint // This is the walk that errors.As makes, but for stopping at the first.
		case *durabletype.Error:
			if seq := s[err]; seq != 0 {
				found[seq] = true
			}
		case interface{ Unwrap() error }:
			pending = append(pending, err.Unwrap())
		case interface{ Unwrap() []error }:
			pending = append(pending, err.Unwrap()...)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// panicked describes a recovered panic. It must be called while the panic's stack still stands.
func panicked(value any) *durabletype.Error {
	failure := durabletype.ErrPanic.Withf("panic: %v", value)
	failure.Details, _ = json.Marshal(map[string]string{"stack": string(debug.Stack())})
	return failure
}

// unmatchable is the type of no error, so that a search for it walks the whole of a chain.
type unmatchable struct{ error }

// Catch calls user code and turns its panic into an error that is not retried.
func Catch(call func() error) error {
	cause, err := Call(call)
	if cause != nil {
		return Refusal{cause}
	}
	return err
}

// Call calls user code, and describes its panic or else returns its error.
func Call(call func() error) (cause *durabletype.Error, err error) {
	defer func() {
		if value := recover(); value != nil {
			cause, err = panicked(value), nil
		}
	}()
	if err = call(); err != nil {
		// A typed nil anywhere in its chain panics here, where it is caught, and not in the engine.
		_, _ = errors.AsType[unmatchable](err)
		_ = Of(err)
	}
	return nil, err
}
