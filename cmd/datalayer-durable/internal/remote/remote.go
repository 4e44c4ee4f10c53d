// Package remote holds the commands that call a running server, such as start, list and watch.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/datalayer/datalayer-durable/api"
	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/admintoken"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

// flags are shared by every command that calls a server.
type flags struct {
	URL     string          `env:"DATALAYER_DURABLE_URL" placeholder:"URL" help:"The server, or a console's link. Unless set: this machine's API, or with no key its admin port."`
	Key     string          `env:"DATALAYER_DURABLE_API_KEY" placeholder:"KEY" help:"A caller's key."`
	Token   string          `env:"DATALAYER_DURABLE_TOKEN" placeholder:"TOKEN" help:"A platform administrator's token, or with --url an admin port's, instead of a key."`
	Timeout catalog.Seconds `placeholder:"TIME" help:"Give up after this long, such as 30 or 5m. The run goes on."`
	JSON    bool            `help:"Print JSON."`
}

// call gives do a client, and turns its error into an exit code.
func (f flags) call(ctx context.Context, do func(context.Context, *client.Client) error) error {
	config, err := f.config(settings.ReadEnvironment())
	if err != nil {
		return exit{err, exitInvalid}
	}
	c, err := client.New(config)
	if err != nil {
		return exit{fmt.Errorf("--url: %w", err), exitInvalid}
	}
	if f.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.Timeout.Duration())
		defer cancel()
	}
	return withExitCode(do(ctx, c))
}

// config chooses the server. With no credential it is an admin port, whose token is in a file.
func (f flags) config(e settings.Environment) (client.Config, error) {
	config := client.Config{URL: strings.TrimSpace(f.URL), Key: f.Key, Token: f.Token}
	if address, token, isLink := admintoken.CutLink(config.URL); isLink {
		return client.Config{URL: address, Token: token}, nil
	}
	// Only on this machine is it safe to assume that there is no TLS.
	if host, _, err := net.SplitHostPort(config.URL); err == nil && (host == "localhost" || host == settings.Loopback) {
		config.URL = "http://" + config.URL
	}
	if strings.TrimSpace(f.Key+f.Token) != "" {
		config.URL = cmp.Or(config.URL, "http://"+net.JoinHostPort(settings.Loopback, cmp.Or(e[settings.PortVariable], "4406")))
		return config, nil
	}
	tokens := admintoken.FolderOf(e)
	config.Transport = tokens
	if config.URL != "" {
		return config, nil
	}
	port, err := tokens.Port(e)
	config.URL = "http://" + admintoken.Address(port)
	return config, err
}

// print writes value as JSON if that was asked for, and otherwise has readable write it.
func (f flags) print(value any, readable func(*report)) error {
	if f.JSON {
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
