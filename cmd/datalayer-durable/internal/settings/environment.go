package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/caarlos0/env/v11"
)

// Environment is the process's variables, without the space and newline that often come with a pasted value.
type Environment map[string]string

// ReadEnvironment reads this process's variables.
func ReadEnvironment() Environment {
	variables := env.ToMap(os.Environ())
	for name, value := range variables {
		variables[name] = strings.TrimSpace(value)
	}
	return variables
}

// setDefault gives a value to a variable that is unset or blank.
func (e Environment) setDefault(name, value string) {
	if e[name] == "" {
		e[name] = value
	}
}

var parsers = map[reflect.Type]env.ParserFunc{
	reflect.TypeFor[bool](): func(text string) (any, error) {
		switch normalise(text) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return nil, errors.New("must be true or false")
	},
	reflect.TypeFor[int](): func(text string) (any, error) {
		number, err := strconv.Atoi(text)
		if err != nil {
			return nil, errors.New("must be a whole number")
		}
		return number, nil
	},
}

// Parse fills a struct with env tags. Its error names every variable that is wrong.
func Parse[T any](e Environment) (T, error) {
	parsed, err := env.ParseAsWithOptions[T](env.Options{Environment: e, FuncMap: parsers})
	if err == nil {
		return parsed, nil
	}
	// The library names Go fields. Parsing each variable alone shows which are at fault.
	var faults []error
	for _, name := range variablesOf[T]() {
		_, alone := env.ParseAsWithOptions[T](env.Options{Environment: Environment{name: e[name]}, FuncMap: parsers})
		if fault, ok := errors.AsType[env.ParseError](alone); ok {
			faults = append(faults, fmt.Errorf("%s is %q, and %w", name, e[name], fault.Err))
		}
	}
	if len(faults) > 0 {
		err = errors.Join(faults...)
	}
	return parsed, err
}

func variablesOf[T any]() (names []string) {
	fields, _ := env.GetFieldParams(new(T)) // It fails only on a bad tag, which Parse reports.
	for _, field := range fields {
		names = append(names, field.Key)
	}
	return names
}

func normalise(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// LogLevel also reads the names that Python's logging uses.
type LogLevel slog.Level

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *LogLevel) UnmarshalText(text []byte) error {
	level, ok := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn,
		"error": slog.LevelError, "critical": slog.LevelError,
	}[normalise(string(text))]
	if !ok {
		return errors.New("must be debug, info, warning or error")
	}
	*l = LogLevel(level)
	return nil
}

// Logger returns a logger to standard error at this level.
func (l LogLevel) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(l)}))
}
