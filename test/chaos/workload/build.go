package workload

import (
	"cmp"
	"slices"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
)

// Build says how a worker's code differs from the script. It is the part of the worker's version after a plus sign.
type Build string

// The builds.
const (
	Plain     Build = "plain"
	Safe      Build = "safe"
	Unsafe    Build = "unsafe"
	Panicking Build = "panicking"
)

// Version returns the version of a release that is built this way.
func (b Build) Version(release string) string { return release + "+" + string(b) }

// BuildOf returns the build that a version names.
func BuildOf(version string) Build {
	_, build, _ := strings.Cut(version, "+")
	return cmp.Or(Build(build), Plain)
}

// Edit marks an [Op] that one of the builds treats differently.
type Edit string

// The edits.
const (
	// Added is a step that only Safe has, and Moved one that it does before the operation ahead of it.
	Added Edit = "added"
	Moved Edit = "moved"
	// Renamed is a step that Unsafe calls by another name, and Removed a sleep that it lacks.
	Renamed Edit = "renamed"
	Removed Edit = "removed"
	// Panics is where Panicking does.
	Panics Edit = "panics"
)

// inEveryBuild reports whether all builds have the operation. Others are left out of a run's result.
func (op *Op) inEveryBuild() bool { return op.Edit != Added && op.Edit != Removed }

// arrange returns the operations that the build has, in its order.
func (b Build) arrange(ops []Op) (arranged []Op) {
	for _, op := range ops {
		switch {
		case op.Edit == Added && b != Safe, op.Edit == Removed && b == Unsafe:
		case op.Edit == Moved && b == Safe:
			arranged = slices.Insert(arranged, len(arranged)-1, op)
		default:
			arranged = append(arranged, op)
		}
	}
	return arranged
}

// stepName returns what the build calls a step. Runs that began under Unsafe have the other name in their
// journals, so the builds that follow it say so, as an operator's rollback would.
func (b Build) stepName(op Op) (string, []durable.Option) {
	other := "renamed-" + op.Name
	switch {
	case op.Do == Shaky || op.Do == Doomed:
		return failingStep, nil
	case op.Edit != Renamed:
		return op.Name, nil
	case b == Unsafe:
		return other, nil
	}
	return op.Name, []durable.Option{durable.Was(other)}
}

// Witness returns a plan whose run waits for a signal once it has gone past what the build changes.
func (b Build) Witness(uid string) Plan {
	edit := map[Build]Edit{Safe: Added, Unsafe: Renamed, Panicking: Panics}[b]
	return Plan{UID: uid, Ops: []Op{
		{Do: Step, Name: "first"}, {Do: Once, Name: "edited", Edit: edit}, {Do: Receive, Name: "hear"}, {Do: Step, Name: "last"},
	}}
}
