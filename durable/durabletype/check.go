package durabletype

import (
	"fmt"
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

	maxText   = 4 << 10
	maxLabels = 32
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

// CheckOptionalName is CheckName for a name that may be empty.
func CheckOptionalName(what, name string) error {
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

// CheckText refuses free text, such as a reason, that can't be stored. what says which it is.
func CheckText(what, text string) error {
	if len(text) > maxText || !utf8.ValidString(text) {
		return ErrInvalid.Withf("%s must be UTF-8 of at most %d bytes", what, maxText)
	}
	return nil
}

// CheckLabels refuses labels that can't be stored.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return ErrInvalid.Withf("there are %d labels; the limit is %d", len(labels), maxLabels)
	}
	for name, value := range labels {
		if err := CheckName("a label's name", name); err != nil {
			return err
		}
		if err := CheckText(fmt.Sprintf("label %q", name), value); err != nil {
			return err
		}
	}
	return nil
}

// MaxPlaces bounds a semaphore's size and a key's rate.
const MaxPlaces = 1000

// CheckPlaces refuses a semaphore's size, or a key's rate, that is out of range.
func CheckPlaces(what string, places int) error {
	if places < 1 || places > MaxPlaces {
		return ErrInvalid.Withf("%s is %d, and must be from 1 to %d", what, places, MaxPlaces)
	}
	return nil
}
