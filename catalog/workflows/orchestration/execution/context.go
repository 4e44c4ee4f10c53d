package execution

import (
	"encoding/json"
	"regexp"
	"time"
)

// Manifest is everything an execution may reach.
type Manifest struct {
	References List[Reference] `json:"references"`
	Scope      Text            `json:"scope"`
	ExpiresAt  *time.Time      `json:"expiresAt"`
}

// Values of a Reference's fields.
const (
	ReadOnly = "read-only"
	Writable = "writable"
	Snapshot = "snapshot"
	Live     = "live"
)

// Reference is one thing a worker is given, and what it may do with it.
type Reference struct {
	URI             string `json:"uri"`
	Access          string `json:"access"`
	Required        bool   `json:"required"`
	Materialization string `json:"materialization"`
	Sharing         string `json:"sharing"`
	Description     Text   `json:"description"`
}

// NewReference returns a reference with the canonical defaults, which are the narrow ones.
func NewReference(uri string) Reference {
	return Reference{URI: uri, Access: ReadOnly, Required: true, Materialization: Snapshot, Sharing: "private"}
}

// UnmarshalJSON gives absent fields their defaults.
func (r *Reference) UnmarshalJSON(data []byte) error {
	type plain Reference
	*r = NewReference("")
	return json.Unmarshal(data, (*plain)(r))
}

// URI is a parsed datalayer:<kind>/<uid>@<version>.
type URI struct{ Kind, UID, Version string }

var uriPattern = regexp.MustCompile(`^datalayer:([a-z]+)/([A-Za-z0-9][A-Za-z0-9._:-]*)@([^@\s]+)$`)

// ParseURI reads a context URI, and reports whether text is one.
func ParseURI(text string) (URI, bool) {
	parts := uriPattern.FindStringSubmatch(text)
	if parts == nil {
		return URI{}, false
	}
	return URI{Kind: parts[1], UID: parts[2], Version: parts[3]}, true
}

func (u URI) String() string { return "datalayer:" + u.Kind + "/" + u.UID + "@" + u.Version }

// Finding is what looking a reference up came to.
type Finding string

// The findings.
const (
	Resolved    Finding = "resolved"
	Denied      Finding = "denied"
	Missing     Finding = "missing"
	Unavailable Finding = "unavailable"
	// Unresolvable is a malformed URI, or a kind that no service resolves.
	Unresolvable Finding = "unresolvable"
)

// Resolution is the answer for one reference.
type Resolution struct {
	URI     string  `json:"uri"`
	Finding Finding `json:"status"`
	// Version is the one that was served, if the service says.
	Version string `json:"resolvedVersion,omitempty"`
}

const contextSource = "orchestration.context"

// Expired returns the refusal of a manifest whose access has ended, or nil.
func (m Manifest) Expired(now time.Time) *Error {
	if m.ExpiresAt == nil || now.Before(*m.ExpiresAt) {
		return nil
	}
	return Errorf(ContextExpired, "Access to the context ended at %s.", m.ExpiresAt.Format(time.RFC3339)).
		From(contextSource).With(Data{"expiresAt": m.ExpiresAt})
}

// Refusal returns why the execution can't go on with what was found, or nil.
// An optional reference refuses nothing.
func (r Reference) Refusal(found Resolution) *Error {
	uri, _ := ParseURI(r.URI)
	var refusal *Error
	switch {
	case !r.Required:
		return nil
	case found.Finding == Denied:
		refusal = Errorf(PermissionDenied, "The execution may not read %s.", r.URI)
	case found.Finding == Missing:
		refusal = Errorf(ContextUnavailable, "%s does not exist.", r.URI)
	case found.Finding == Unavailable:
		refusal = Errorf(ContextUnavailable, "The service that holds %s did not answer.", r.URI).Transient()
	case found.Finding == Unresolvable:
		refusal = Errorf(ContextUnavailable, "No service resolves %s.", r.URI)
	case r.Materialization == Snapshot && found.Version != "" && found.Version != uri.Version:
		refusal = Errorf(Conflict, "%s is now at version %s.", r.URI, found.Version)
	default:
		return nil
	}
	return refusal.From(contextSource).With(Data{"uri": r.URI})
}
