// Package failure turns the errors and panics of users' code into the form that is stored.
package failure

import (
	"cmp"
	"encoding/json"
	"errors"
	"runtime/debug"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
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
	if len(failure.Message) > maxErrorText {
		failure.Message = strings.ToValidUTF8(failure.Message[:maxErrorText], "") + " [cut]"
	}
	return &failure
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
