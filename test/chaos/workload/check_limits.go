package workload

import (
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/test/chaos/effects"
)

// checkConcurrency counts only the calls whose result was recorded. Their worker owned the run throughout,
// whereas one that is frozen or cut off may go on with a call after its place has been given away.
func (c *checker) checkConcurrency() {
	keys := map[string]string{}
	for _, a := range c.Accounts {
		keys[a.UID] = a.Key
	}
	total, byKey := 0, map[string]int{}
	for _, e := range c.Effects {
		uid, _, _ := strings.Cut(e.Path, "/")
		key := keys[uid]
		if key == "" || !slices.Contains(c.trail(e.Path).outcomes, e.Value) {
			continue
		}
		switch e.Kind {
		case effects.Began:
			total++
			byKey[key]++
			if c.PeakLimited = max(c.PeakLimited, total); total > Limits.Concurrency || byKey[key] > Limits.PerKey {
				c.violate(OverLimit, "%s made %d at once, %d of them with %s", e.Path, total, byKey[key], key)
			}
		case effects.Ended:
			total--
			byKey[key]--
		}
	}
}

// checkRate goes by when runs were claimed, since a fault can put a run's first call off for any time.
func (c *checker) checkRate() {
	var times []time.Time
	for _, a := range c.Accounts {
		if a.Key == "" {
			continue
		}
		claims, calls := c.Beginnings[a.UID], c.trail(pathOf(a.UID, a.Ops[0].Name)).began
		if len(calls) > 0 && (len(claims) == 0 || calls[0].At.Before(claims[0])) {
			c.violate(OverRate, "%s began before it was admitted", a.UID)
		}
		times = append(times, claims...)
	}
	slices.SortFunc(times, time.Time.Compare)
	first := 0
	for i, at := range times {
		for at.Sub(times[first]) >= Limits.Period {
			first++
		}
		begun := i - first + 1
		if c.PeakRate = max(c.PeakRate, begun); begun > Limits.Rate {
			c.violate(OverRate, "%d runs began in the %s up to %s", begun, at.Sub(times[first]), at.Format(time.StampMicro))
		}
	}
}
