package model

import "slices"

// feature is a part of the library that only some scripts use. A script with all of them would do little with any.
type feature struct {
	// statements and calls list what it adds to an author's choices. Either may be nil.
	statements func(a *author, in scope) []choice[statement]
	calls      func(a *author, m *model, target picker) []choice[call]
}

// picker returns a run, which most often suits.
type picker func(suits func(*run) bool) *run

func (a *author) pickFeatures(seed int) []feature {
	all := []feature{
		{updateStatements, updateCalls},
		{lastResultStatements, successionCalls},
		{lockStatements, lockCalls},
		{nil, turnCalls},
		{futureStatements, nil},
		{otherRunStatements, nil},
		{gatherStatements, nil},
		{carriedStatements, refusedCalls},
		{timedStatements, nil},
		{lastResultStatements, scheduleCalls},
		{callStatements, calledRunCalls},
		{traceStatements, nil},
	}
	picked := filter(all, func(feature) bool { return a.oneIn(5) })
	// Only PostgreSQL has transactions, and few scripts run on it.
	if seed%(2*postgresShare) == 0 || a.oneIn(10) {
		picked = append(picked, feature{sqlStatements, sqlCalls})
	}
	return picked
}

func (a *author) featureStatements(in scope) (all []choice[statement]) {
	for _, f := range a.features {
		if f.statements != nil {
			all = append(all, f.statements(a, in)...)
		}
	}
	return all
}

func (a *author) featureCalls(m *model, target picker) (all []choice[call]) {
	for _, f := range a.features {
		if f.calls != nil {
			all = append(all, f.calls(a, m, target)...)
		}
	}
	return all
}

// ifRoom is the weight of a call that may start a run.
func (m *model) ifRoom(weight int) int { return weightIf(len(m.runs) < maxRuns, weight) }

// ifAny is the weight of a call that needs a run of which something holds.
func (m *model) ifAny(suits func(*run) bool, weight int) int {
	return weightIf(slices.ContainsFunc(m.all(), suits), weight)
}

func (r *run) open() bool { return !r.status.Ended() }
