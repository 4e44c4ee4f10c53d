package engine

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The stated limits.
const (
	// MaxPayload bounds an input, result, signal or published value, in bytes of JSON.
	MaxPayload = 16 << 20
	// MaxName bounds a uid, and the name of anything else, in bytes.
	MaxName = 255
	// MaxRecords bounds a run's journal, and also the number of signals it accepts.
	MaxRecords = 200_000
	// MaxHistoryBytes bounds the size of a run's journal, and also that of its signals.
	MaxHistoryBytes = 256 << 20
	// MaxCrashes is how many workers may die under a run, with no step recorded between, before it is quarantined.
	MaxCrashes = 5

	maxErrorText = 64 << 10
	maxReason    = 4 << 10
	maxLabels    = 32
)

// CheckName refuses text that can't serve as a uid or a name. what says which it is.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return ErrInvalid.Withf("%s is empty", what)
	case len(name) > MaxName:
		return ErrInvalid.Withf("%s is %d bytes long; the limit is %d", what, len(name), MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return ErrInvalid.Withf("%s %q holds a control character or is not UTF-8", what, name)
	}
	return nil
}

func checkOptionalName(what, name string) error {
	if name == "" {
		return nil
	}
	return CheckName(what, name)
}

var queueName = regexp.MustCompile(`^[a-z0-9]+([_-][a-z0-9]+)*$`)

// CheckQueue refuses a name that River would refuse.
func CheckQueue(name string) error {
	if len(name) > 64 || !queueName.MatchString(name) {
		return ErrInvalid.Withf("queue %q must be up to 64 lower-case letters and digits, joined by - or _", name)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return ErrInvalid.Withf("there are %d labels; the limit is %d", len(labels), maxLabels)
	}
	for name, value := range labels {
		if err := CheckName("a label's name", name); err != nil {
			return err
		}
		if len(value) > maxReason || !utf8.ValidString(value) {
			return ErrInvalid.Withf("label %q must be UTF-8 of at most %d bytes", name, maxReason)
		}
	}
	return nil
}
