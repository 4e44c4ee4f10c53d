package rest

import (
	"context"
	"strings"
)

const redacted = "[redacted]"

// Secret is a credential. It can be read from JSON or the environment, but prints and encodes as [redacted];
// string(secret) is the one way to its value.
type Secret string

func (Secret) String() string { return redacted }

// GoString keeps the value out of %#v.
func (Secret) GoString() string { return redacted }

// MarshalText keeps the value out of JSON and logs.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// UnmarshalText drops the space and newline that often come with a pasted key.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = Secret(strings.TrimSpace(string(text)))
	return nil
}

// Anything shorter protects nothing, and redacting it would garble ordinary words.
const shortestSecret = 8

// Redact removes the secret from text.
func (s Secret) Redact(text string) string {
	if len(s) < shortestSecret {
		return text
	}
	return strings.ReplaceAll(text, string(s), redacted)
}

// Auth supplies a Bearer token. If rejected is not empty, a service has just answered it with 401. An empty token,
// like a nil Auth, makes the call with the service's own key.
type Auth func(ctx context.Context, rejected Secret) (Secret, error)

// Bearer is an [Auth] for a token at hand.
func Bearer(token Secret) Auth {
	return func(context.Context, Secret) (Secret, error) { return token, nil }
}
