package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
)

// remote is the flags of every command that calls a server.
type remote struct {
	URL     string          `env:"DATALAYER_DURABLE_URL" placeholder:"URL" help:"The server. Unless set: this machine's API, or with no key its admin port."`
	Key     string          `env:"DATALAYER_DURABLE_API_KEY" placeholder:"KEY" help:"A caller's key."`
	Token   string          `env:"DATALAYER_DURABLE_TOKEN" placeholder:"TOKEN" help:"A platform administrator's token, instead of a key."`
	Timeout catalog.Seconds `placeholder:"TIME" help:"Give up after this long, such as 30 or 5m. The run goes on."`
	JSON    bool            `help:"Print JSON."`
}

// call gives do a client, and turns its error into an exit code.
func (r remote) call(life lifetime, do func(context.Context, *client.Client) error) error {
	c, err := client.New(client.Config{URL: r.address(readEnvironment()), Key: r.Key, Token: r.Token})
	if err != nil {
		return exit{fmt.Errorf("--url: %w", err), exitInvalid}
	}
	ctx := life.running
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout.Duration())
		defer cancel()
	}
	return withExitCode(do(ctx, c))
}

func (r remote) address(e environment) string {
	switch {
	case strings.TrimSpace(r.URL) != "":
		return r.URL
	case strings.TrimSpace(r.Key+r.Token) != "":
		return "http://" + net.JoinHostPort(loopback, cmp.Or(e["DATALAYER_DURABLE_PORT"], "4406"))
	default:
		return "http://" + net.JoinHostPort(loopback, cmp.Or(e[adminPortVariable], "4407"))
	}
}

// print writes value as JSON if that was asked for, and otherwise has readable write it.
func (r remote) print(value any, readable func(*report)) error {
	if r.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	out := newReport(os.Stdout)
	readable(out)
	return out.Flush()
}

// readJSON reads an argument that is JSON, @ and a file's name, or - for standard input. It is nil if blank.
func readJSON(name, argument string) (json.RawMessage, error) {
	argument = strings.TrimSpace(argument)
	var source io.Reader = strings.NewReader(argument)
	if path, isFile := strings.CutPrefix(argument, "@"); isFile {
		file, err := os.Open(path)
		if err != nil {
			return nil, wire.ErrInvalid.Withf("%s: %v", name, err)
		}
		defer file.Close()
		source = file
	} else if argument == "-" {
		source = os.Stdin
	} else if argument == "" {
		return nil, nil
	}
	text, err := io.ReadAll(io.LimitReader(source, api.MaxBody+1))
	if len(text) > api.MaxBody {
		return nil, wire.ErrTooLarge.Withf("%s: the limit is %d bytes", name, api.MaxPayload)
	}
	var value json.RawMessage
	if err := cmp.Or(err, json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &value)); err != nil {
		return nil, wire.ErrInvalid.Withf("%s must be JSON, @file or - for standard input: %v", name, err)
	}
	return value, nil
}

// The exit codes. Any other failure is 1, and a command line that doesn't parse is kong's 80.
const (
	exitInvalid     = 2
	exitNotFound    = 3
	exitConflict    = 4
	exitRefused     = 5
	exitUnavailable = 6
	exitFailed      = 7
	exitCancelled   = 8
	exitTimeout     = 9
	exitUnhealthy   = 10
	exitInterrupted = 130
)

// exit is an error with its exit code. Its text may quote a run's, so it is made safe for a terminal.
type exit struct {
	cause error
	code  int
}

func (e exit) Error() string { return printable(e.cause.Error()) }

func (e exit) ExitCode() int { return e.code }

func withExitCode(err error) error {
	if _, decided := errors.AsType[exit](err); decided || err == nil {
		return err
	}
	if ended, ok := errors.AsType[*client.RunError](err); ok {
		if ended.Run.Status == wire.Cancelled {
			return exit{err, exitCancelled}
		}
		return exit{err, exitFailed}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return exit{errors.New("--timeout has passed"), exitTimeout}
	case errors.Is(err, context.Canceled):
		return exit{errors.New("interrupted"), exitInterrupted}
	}
	for refusal, code := range map[error]int{
		wire.ErrInvalid: exitInvalid, wire.ErrTooLarge: exitInvalid, wire.ErrNotFound: exitNotFound, wire.ErrConflict: exitConflict,
		wire.ErrUnauthenticated: exitRefused, wire.ErrForbidden: exitRefused, wire.ErrUnavailable: exitUnavailable,
	} {
		if errors.Is(err, refusal) {
			return exit{err, code}
		}
	}
	return exit{err, 1}
}
