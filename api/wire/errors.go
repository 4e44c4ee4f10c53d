package wire

import (
	"fmt"
	"net/http"
)

// Refusal is an error that is answered with a particular HTTP status.
// errors.Is compares statuses, so any 404 is ErrNotFound.
type Refusal struct {
	Status int
	// Detail is shown to the caller. It names the field at fault and holds no secret.
	Detail string
}

// The kinds of Refusal. Give one its detail with Withf.
var (
	ErrUnauthenticated = &Refusal{http.StatusUnauthorized, "the caller is not known"}
	ErrForbidden       = &Refusal{http.StatusForbidden, "the caller may not do that"}
	ErrNotFound        = &Refusal{http.StatusNotFound, "no such run"}
	ErrConflict        = &Refusal{http.StatusConflict, "the run's state does not allow that"}
	ErrTooLarge        = &Refusal{http.StatusRequestEntityTooLarge, "the request is too large"}
	ErrInvalid         = &Refusal{http.StatusUnprocessableEntity, "the request is not valid"}
	ErrUnsupported     = &Refusal{http.StatusNotImplemented, "this engine does not do that"}
	// ErrUnavailable leaves the outcome unknown: the request may have taken effect.
	ErrUnavailable = &Refusal{http.StatusServiceUnavailable, "the engine is unavailable"}
)

// Withf returns a refusal of the same kind with a formatted detail.
func (r *Refusal) Withf(format string, args ...any) error {
	return &Refusal{Status: r.Status, Detail: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Detail }

// Is reports whether target is a refusal with the same status.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && other.Status == r.Status
}
