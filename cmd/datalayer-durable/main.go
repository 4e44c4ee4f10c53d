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
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Serve the API and run workflows. Settings come from the environment."`
	Dev     devCommand     `cmd:"" help:"Serve on loopback, with a PostgreSQL and a key of its own."`
	Migrate migrateCommand `cmd:"" help:"Create or upgrade the database's schema, then exit."`
	Check   checkCommand   `cmd:"" help:"Try every configured URL, key and collection, changing nothing."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Remote     remoteCommands    `embed:"" group:"Commands that call a server:"`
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
	cli.FatalIfErrorf(cli.Run(watchSignals()))
}

// lifetime tells a command when to stop.
type lifetime struct {
	// running ends at the first SIGTERM or SIGINT, and patient at the second.
	running, patient context.Context
}

// lastMoments is what a second signal leaves for giving runs back, in case the database is away.
const lastMoments = 3 * time.Second

func watchSignals() lifetime {
	patient, hurry := context.WithCancel(context.Background())
	running, stop := context.WithCancel(patient)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		<-signals
		stop()
		<-signals
		hurry()
		time.Sleep(lastMoments)
		os.Exit(1)
	}()
	return lifetime{running: running, patient: patient}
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
