package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/runner/temporal"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/internal/telemetry"
	"github.com/datalayer/datalayer-durable/queue"
)

const (
	heartbeatVariable = "DATALAYER_DURABLE_HEARTBEAT_SECONDS"
	deadAfterVariable = "DATALAYER_DURABLE_DEAD_AFTER_SECONDS"
	queuesVariable    = "DATALAYER_DURABLE_QUEUES"
	slotsVariable     = "DATALAYER_DURABLE_SLOTS"

	// missedBeats is how many heartbeats must fit in dead-after.
	missedBeats = 3
)

// settings are all that serve reads from the environment, but for the callers' keys.
type settings struct {
	Engine   string `env:"DATALAYER_DURABLE_ENGINE"`
	Database databaseSettings
	Temporal temporal.Settings

	Bind        string   `env:"DATALAYER_DURABLE_BIND"`
	Port        int      `env:"DATALAYER_DURABLE_PORT" envDefault:"4406"`
	AdminTokens bool     `env:"DATALAYER_DURABLE_ADMIN_TOKENS" envDefault:"false"`
	LogLevel    logLevel `env:"LOG_LEVEL" envDefault:"info"`
	Admin       adminSettings

	Queues string `env:"DATALAYER_DURABLE_QUEUES"`
	Slots  string `env:"DATALAYER_DURABLE_SLOTS"`

	ExecutorID      string          `env:"DATALAYER_DURABLE_EXECUTOR_ID"`
	Version         string          `env:"DATALAYER_DURABLE_APPLICATION_VERSION"`
	DBOSVersion     string          `env:"DBOS_APPLICATION_VERSION"`
	Heartbeat       catalog.Seconds `env:"DATALAYER_DURABLE_HEARTBEAT_SECONDS" envDefault:"10"`
	DeadAfter       catalog.Seconds `env:"DATALAYER_DURABLE_DEAD_AFTER_SECONDS" envDefault:"30"`
	StepGrace       catalog.Seconds `env:"DATALAYER_DURABLE_STEP_GRACE_SECONDS" envDefault:"5"`
	AtMostOnceGrace catalog.Seconds `env:"DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS" envDefault:"660"`

	Catalog workflows.Settings
}

// plan is what checked settings come to.
type plan struct {
	engine string
	// library lacks only its workflows.
	library  durable.Config
	temporal temporal.Settings
}

// check reports every setting that is wrong, each with its fix, before anything is connected.
func (s settings) check(e environment, log *slog.Logger) (plan, error) {
	engine, engineErr := s.engine()
	queues, queuesErr := s.queues(e, log)
	return plan{engine: engine, temporal: s.Temporal, library: durable.Config{
		Schema: s.Database.Schema, Connections: s.Database.PoolSize, PollOnly: s.Database.PollOnly, Queues: queues, Logger: log, Observer: telemetry.Observer{},
		Name: s.ExecutorID, Version: cmp.Or(s.Version, s.DBOSVersion, release),
		Heartbeat: s.Heartbeat.Duration(), DeadAfter: s.DeadAfter.Duration(), CallTimeout: s.Catalog.Platform.CallTimeout.Duration(),
		StepGrace: s.StepGrace.Duration(), AtMostOnceGrace: s.AtMostOnceGrace.Duration(),
	}}, errors.Join(engineErr, queuesErr, s.checkTimes(), s.checkListener(), s.Catalog.Validate())
}

func (s settings) checkTimes() error {
	var faults []error
	for _, length := range []struct {
		variable string
		value    catalog.Seconds
	}{
		{heartbeatVariable, s.Heartbeat},
		{"DATALAYER_DURABLE_STEP_GRACE_SECONDS", s.StepGrace},
		{"DATALAYER_DURABLE_AT_MOST_ONCE_GRACE_SECONDS", s.AtMostOnceGrace},
	} {
		if length.value.Duration() <= 0 {
			faults = append(faults, fmt.Errorf("%s must be more than 0", length.variable))
		}
	}
	if least := missedBeats * s.Heartbeat.Duration(); s.DeadAfter.Duration() < least {
		faults = append(faults, fmt.Errorf(
			"%s is %v, so a worker that is merely slow would lose its runs: raise it to at least %v, which is %d heartbeats, or lower %s",
			deadAfterVariable, s.DeadAfter, least.Seconds(), missedBeats, heartbeatVariable))
	}
	return errors.Join(faults...)
}

func (s settings) checkListener() error {
	var faults []error
	for variable, port := range map[string]*int{"DATALAYER_DURABLE_PORT": &s.Port, adminPortVariable: &s.Admin.Port, metricsPortVariable: s.Admin.MetricsPort} {
		if port != nil && (*port < 0 || *port > 65535) {
			faults = append(faults, fmt.Errorf("%s is %d, and must be from 0 to 65535", variable, *port))
		}
	}
	if s.AdminTokens && s.Catalog.Platform.IAMURL == "" {
		faults = append(faults, errors.New("DATALAYER_DURABLE_ADMIN_TOKENS has IAM check each token: set DATALAYER_IAM_URL"))
	}
	return errors.Join(faults...)
}

// queues returns the queues to poll: all of the catalog's, unless the variable is set.
func (s settings) queues(e environment, log *slog.Logger) (map[string]durable.Queue, error) {
	slots, err := s.slots()
	if err != nil {
		return nil, err
	}
	known := slices.Sorted(maps.Keys(slots))
	wanted := known
	if _, set := e[queuesVariable]; set {
		wanted = strings.Fields(strings.ReplaceAll(fold(s.Queues), ",", " "))
	}
	queues := map[string]durable.Queue{}
	for _, name := range wanted {
		if slots[name] == 0 {
			// One typo shouldn't stop the queues that are spelt right.
			log.Warn(queuesVariable+" names a queue that the catalog lacks; it is dropped", "queue", name)
			continue
		}
		queues[name] = durable.Queue{Slots: slots[name]}
	}
	if len(queues) == 0 {
		return nil, fmt.Errorf("%s leaves no queue to poll, so this worker would run nothing: name some of %s, or unset it to poll them all",
			queuesVariable, strings.Join(known, ", "))
	}
	return queues, nil
}

// slots reads a list such as "8, approval=64", where a bare number is for every queue not named.
func (s settings) slots() (map[string]int, error) {
	slots, named := maps.Clone(workflows.Queues()), map[string]int{}
	for entry := range strings.SplitSeq(fold(s.Slots), ",") {
		name, text, hasName := strings.Cut(entry, "=")
		if !hasName {
			name, text = "", entry
		}
		if name, text = fold(name), fold(text); text == "" && !hasName {
			continue
		}
		count, err := strconv.Atoi(text)
		switch {
		case err != nil || count < 1 || count > queue.MaxSlots:
			return nil, fmt.Errorf("%s has %q: write a number from 1 to %d, or queue=number, separated by commas", slotsVariable, fold(entry), queue.MaxSlots)
		case hasName && slots[name] == 0:
			return nil, fmt.Errorf("%s names %q: the queues are %s", slotsVariable, name, strings.Join(slices.Sorted(maps.Keys(slots)), ", "))
		case named[name] != 0:
			return nil, fmt.Errorf("%s gives two numbers for %s: keep one", slotsVariable, cmp.Or(name, "every queue"))
		}
		named[name] = count
	}
	for name := range slots {
		slots[name] = cmp.Or(named[name], named[""], slots[name])
	}
	return slots, nil
}
