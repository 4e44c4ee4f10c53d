// Package spelling finds the known name that an unknown one is closest to.
package spelling

import (
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxName bounds the part of a name that is compared, since a caller chooses it.
const maxName = 100

// Stem is a name without letter case, separators, or an ending that only says "an id" or "in seconds". Two names
// with one stem very likely mean the same: userId and user_uid, or timeout_seconds and timeout.
func Stem(name string) string {
	squashed := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name[:min(len(name), maxName)])
	for _, ending := range []string{"uid", "id", "seconds", "secs"} {
		if stem, ok := strings.CutSuffix(squashed, ending); ok && stem != "" {
			return stem
		}
	}
	return squashed
}

// Nearest returns the known name that is most like name, or "" if none is known. One that holds the name, or that
// the name holds, comes before one that is fewer edits away.
func Nearest(name string, known []string) (nearest string) {
	stem, least := Stem(name), 0
	for _, candidate := range known {
		other := Stem(candidate)
		distance := levenshtein.ComputeDistance(stem, other)
		if distance > 2 && !strings.Contains(stem, other) && !strings.Contains(other, stem) {
			distance += maxName
		}
		if nearest == "" || distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// Only returns the one of the names that fits, or "" if none does, or several.
func Only(names []string, fits func(name string) bool) (only string) {
	for _, name := range names {
		if fits(name) {
			if only != "" {
				return ""
			}
			only = name
		}
	}
	return only
}
