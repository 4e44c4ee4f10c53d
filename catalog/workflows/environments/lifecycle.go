package environments

import "slices"

// versionState is where a version of an environment is in its life.
type versionState string

// The states that a build moves a version through. Runtimes adds "deprecated", and reopens a failed version
// when its owner retries.
const (
	stateDraft          versionState = "draft"
	stateResolving      versionState = "resolving"
	stateResolved       versionState = "resolved"
	stateBuilding       versionState = "building"
	stateValidating     versionState = "validating"
	stateReady          versionState = "ready"
	statePartiallyReady versionState = "partially_ready"
	stateFailed         versionState = "failed"
)

// mainLine is the order in which a version passes through the states before its outcome.
var mainLine = []versionState{stateDraft, stateResolving, stateResolved, stateBuilding, stateValidating}

// nextState is the one legal move that takes a version towards goal. There is none when the version has
// reached or passed it, as when another variant's build got there first or this build is a backfill.
func nextState(from, goal versionState) (next versionState, ok bool) {
	at, goalAt := slices.Index(mainLine, from), slices.Index(mainLine, goal)
	switch {
	case from == statePartiallyReady && goal == stateReady:
		return stateReady, true
	case at < 0, goalAt >= 0 && goalAt <= at:
		return "", false
	case from == stateValidating, goal == stateFailed && (from == stateResolving || from == stateBuilding):
		return goal, true
	default:
		return mainLine[at+1], true
	}
}

// variantState is how a variant's builds stand. Of two attempts, the higher one counts.
type variantState int

const (
	unbuilt variantState = iota
	lost
	underway
	available
)

func variantStateOf(variant string, builds []build) variantState {
	regions := map[string]variantState{}
	for _, b := range builds {
		if b.Variant != variant {
			continue
		}
		attempt := underway
		if b.Status == buildSucceeded {
			attempt = available
		} else if b.ended() {
			attempt = lost
		}
		regions[b.Region] = max(regions[b.Region], attempt)
	}
	if len(regions) == 0 {
		return unbuilt
	}
	// A variant needs every region that it was built for.
	worst := available
	for _, region := range regions {
		worst = min(worst, region)
	}
	return worst
}

// outcomeOf is where a version's builds leave it, and the optional variants that it lacks. It is not decided
// while a build is under way, unless a required variant has already failed.
func outcomeOf(variants variantSet, builds []build) (outcome versionState, unavailable []string, decided bool) {
	decided = true
	for _, variant := range variants.Required {
		stands := variantStateOf(variant, builds)
		if stands == lost {
			return stateFailed, nil, true
		}
		decided = decided && stands == available
	}
	outcome = stateReady
	for _, variant := range variants.Optional {
		if stands := variantStateOf(variant, builds); stands != available {
			outcome, unavailable = statePartiallyReady, append(unavailable, variant)
			decided = decided && stands != underway
		}
	}
	return outcome, unavailable, decided
}
