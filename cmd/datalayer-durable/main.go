// Command datalayer-durable runs Datalayer's catalog of workflows behind an HTTP API.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/remote"
)

type commands struct {
	Serve   serveCommand   `cmd:"" aliases:"server" help:"Serve the API and run workflows. Settings come from the environment."`
	Dev     devCommand     `cmd:"" help:"Serve on loopback, with a PostgreSQL and a key of its own."`
	Console consoleCommand `cmd:"" help:"Serve the console for the database of any program that uses the library. It never migrates."`
	Migrate migrateCommand `cmd:"" help:"Create or upgrade the database's schema, then exit."`
	Link    linkCommand    `cmd:"" help:"Print the link that signs a browser in to the console of the server beside you."`
	Check   checkCommand   `cmd:"" help:"Try every URL, key, collection and caller's name, changing nothing."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Remote     remote.Commands   `embed:"" group:"Commands that call a server:"`
	Completion completionCommand `cmd:"" help:"Print the script that has a shell complete these commands."`
}

func main() {
	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	parser := kong.Must(&commands{}, kong.Name("datalayer-durable"), kong.ShortUsageOnError(), kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Description("Runs work that has to outlive the process that started it."))
	answerCompletion(parser)
	cli, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	life := watchSignals()
	cli.BindTo(life.running, (*context.Context)(nil))
	cli.FatalIfErrorf(cli.Run(life))
}

// lifetime tells a command when to stop.
type lifetime struct {
	// running ends at the first SIGTERM or SIGINT, and stopping, which bounds the shutdown, at the second.
	running, stopping context.Context
}

// exitGrace is what a second signal leaves for giving runs back, in case the database is unreachable.
const exitGrace = 3 * time.Second

func watchSignals() lifetime {
	stopping, hurry := context.WithCancel(context.Background())
	running, stop := context.WithCancel(stopping)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		<-signals
		stop()
		<-signals
		hurry()
		time.Sleep(exitGrace)
		os.Exit(1)
	}()
	return lifetime{running: running, stopping: stopping}
}

// release is set when a release is linked.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("datalayer-durable", version())
	return err
}
