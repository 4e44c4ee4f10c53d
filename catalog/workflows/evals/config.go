package evals

import (
	"cmp"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
)

const (
	maxParallel       = 64
	maxReserveMinutes = 7 * 24 * 60
)

// Config is how a launch wants its runs done. Zero leaves a field to the next source, and then to its default.
type Config struct {
	Environment     platform.Environment `json:"environment,omitzero" alias:"environment_name=name,environment_version=version"`
	Slots           int                  `json:"slots,omitempty" jsonschema:"sandboxes in the pool; concurrency by default"`
	Concurrency     int                  `json:"concurrency,omitempty" jsonschema:"tasks at a time; 4 by default"`
	TimeReservation float64              `json:"time_reservation,omitempty" jsonschema:"a sandbox's life in minutes; 60 by default"`
	RequestTimeout  catalog.Seconds      `json:"request_timeout_seconds,omitempty" jsonschema:"the time to answer one task; 180 by default"`
	Retention       string               `json:"retention,omitempty" jsonschema:"none takes no snapshots"`
	Budget          float64              `json:"budget,omitempty" jsonschema:"credits; no limit by default"`
}

var defaultConfig = Config{Environment: platform.Environment{Name: "ai-agents-env"}, Concurrency: 4, TimeReservation: 60, RequestTimeout: 180}

// UnmarshalJSON reads the fields as leniently as a workflow's own arguments.
func (c *Config) UnmarshalJSON(raw []byte) error {
	type plain Config
	decoded, err := catalog.Decode[plain](raw)
	*c = Config(decoded)
	return err
}

// or fills what c leaves open from other.
func (c Config) or(other Config) Config {
	if c.Environment.Name == "" {
		c.Environment = other.Environment
	}
	c.Slots, c.Concurrency = cmp.Or(c.Slots, other.Slots), cmp.Or(c.Concurrency, other.Concurrency)
	c.TimeReservation, c.RequestTimeout = cmp.Or(c.TimeReservation, other.TimeReservation), cmp.Or(c.RequestTimeout, other.RequestTimeout)
	c.Retention, c.Budget = cmp.Or(c.Retention, other.Retention), cmp.Or(c.Budget, other.Budget)
	return c
}

func (c Config) check() error {
	within := func(field string, value, limit float64) error {
		if value < 0 || value > limit {
			return catalog.BadField("config."+field, "must be between 0 and %g", limit)
		}
		return nil
	}
	if c.Budget < 0 {
		return catalog.BadField("config.budget", "must not be negative")
	}
	return cmp.Or(
		within("slots", float64(c.Slots), maxParallel), within("concurrency", float64(c.Concurrency), maxParallel),
		within("time_reservation", c.TimeReservation, maxReserveMinutes),
	)
}

func (c Config) reservation() time.Duration {
	return time.Duration(c.TimeReservation * float64(time.Minute))
}

func (c Config) keepsSnapshots() bool { return !strings.EqualFold(c.Retention, "none") }
