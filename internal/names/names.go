// Package names says which run, workflow, queue or signal a name means, as a person typed it.
// The library, the API and both engines ask it, so that a name means the same through all of them.
package names

import (
	"cmp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// Tidy returns a name without the space around it, which is no part of it.
func Tidy(written string) string { return strings.TrimSpace(written) }

// Queue returns a queue's name as it is stored.
func Queue(written string) string { return strings.ToLower(Tidy(written)) }

// MayBeStored reports whether a name is untidy in a way that the first version of the library stored as it was.
func MayBeStored(written string) bool {
	return written != Tidy(written) && durabletype.CheckName("", written) == nil
}

// Replayed returns a name that replay compares, such as a child's uid. It is tidied only if no journal can hold it as it is.
func Replayed(written string) string {
	if MayBeStored(written) {
		return written
	}
	return cmp.Or(Tidy(written), written)
}

// Chosen returns the stored form of a name that callers choose, such as a uid. That is the tidy name, unless
// something is already stored under the name as written. Letter case and slashes count, since ids and paths differ by them.
func Chosen(written string, stored func(name string) (bool, error)) (string, error) {
	if MayBeStored(written) {
		if found, err := stored(written); found || err != nil {
			return written, err
		}
	}
	if written != "" && Tidy(written) == "" {
		return "", durabletype.ErrInvalid.Withf("%q is only space, so it can't be a uid or a name", written)
	}
	return Tidy(written), nil
}

// Match returns the one of the names in a program's code that was meant, or "" if none was. The exact spelling
// comes first, then the tidy one, and then one in another letter case. If several fit as well, it returns ErrInvalid.
func Match(written string, known []string) (string, error) {
	for _, fits := range []func(name string) bool{
		func(name string) bool { return name == written },
		func(name string) bool { return name == Tidy(written) },
		func(name string) bool { return strings.EqualFold(Tidy(name), Tidy(written)) },
	} {
		fitting := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return !fits(name) })
		slices.Sort(fitting)
		switch fitting = slices.Compact(fitting); {
		case len(fitting) == 1:
			return fitting[0], nil
		case len(fitting) > 1:
			return "", durabletype.ErrInvalid.Withf("%q could be any of %q; spell it exactly", written, fitting)
		}
	}
	return "", nil
}

// Find is [Match] for things that have names. It returns the index of the one that was meant, or -1.
func Find[T any](written string, all []T, nameOf func(T) string) (int, error) {
	known := make([]string, len(all))
	for i, item := range all {
		known[i] = nameOf(item)
	}
	name, err := Match(written, known)
	if name == "" {
		return -1, err
	}
	return slices.Index(known, name), nil
}

// CheckNotAList is for a filter's workflow that is not known and has no runs. It refuses one that reads as several.
func CheckNotAList(workflow string) error {
	if strings.Contains(workflow, ",") {
		return durabletype.ErrInvalid.Withf("no workflow is named %q; a filter takes one workflow, and not a list", workflow)
	}
	return nil
}

// InBulk ends the name of the caller that a bulk action records on each run.
func InBulk(id string) string { return "(bulk " + id + ")" }
