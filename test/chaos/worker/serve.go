// Package worker runs the crash suite's workers as real processes. A program that starts them calls
// [ServeIfAsked] first, and is then its own worker binary.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/test/chaos/effects"
	"github.com/datalayer/datalayer-durable/test/chaos/features"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

const (
	configVariable = "DURABLE_CHAOS_WORKER"
	gateSignal     = syscall.SIGUSR1
	// connectTimeout bounds one try at starting, which a fault may interrupt.
	connectTimeout = 10 * time.Second
)

// Config describes a worker process.
type Config struct {
	// Process names it in the effects and in its log file. Name defaults to the same.
	Process, Name, Version string
	URL                    string
	// Dir holds the effects, and each process's log.
	Dir                  string
	Heartbeat, DeadAfter time.Duration
	// Queues default to both of the workload's.
	Queues         map[string]durable.Queue
	Hold, PollOnly bool
	// Features adds the workflows of the second workload, and their queue.
	Features bool
	// Binary defaults to this program. Env is added to its environment.
	Binary string
	Env    []string
}

// ServeIfAsked returns at once, unless [Start] started this process. Then it works, and exits.
func ServeIfAsked() {
	encoded := os.Getenv(configVariable)
	if encoded == "" {
		return
	}
	if err := serve(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(encoded string) error {
	var config Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return err
	}
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	gate, open := signal.NotifyContext(context.Background(), gateSignal)
	defer open()
	log, err := effects.Open(EffectsFile(config.Dir), config.Process)
	if err != nil {
		return err
	}
	poolConfig, err := pgxpool.ParseConfig(config.URL)
	if err != nil {
		return err
	}
	poolConfig.MaxConns = 8
	pool, err := pgxpool.NewWithConfig(context.Background(), poolConfig)
	if err != nil {
		return err
	}
	performer := &workload.Performer{Process: config.Process, Build: workload.BuildOf(config.Version), Log: log, Gate: gate.Done()}
	settings := durable.Config{
		Workflows: []durable.Handler{workload.Workflow.Handle(performer.Perform)}, Queues: config.Queues,
		Hold: config.Hold, PollOnly: config.PollOnly,
		Name: config.Name, Version: config.Version, Heartbeat: config.Heartbeat, DeadAfter: config.DeadAfter, Observer: performer,
	}
	if config.Features {
		features.Install(&settings)
	}
	client := Connect(stopping, pool, settings)
	if client == nil {
		return nil
	}
	server := rpc.NewServer()
	if err := server.Register(&Service{workload.Direct{Client: client}}); err != nil {
		return err
	}
	go func() {
		server.ServeConn(pipes{os.Stdin, os.Stdout})
		os.Exit(1) // The parent is gone.
	}()
	<-stopping.Done()
	client.Stop(context.Background())
	return nil
}

// Connect keeps trying, as a supervisor would. It returns nil if ctx ends or the parent dies first.
func Connect(ctx context.Context, pool *pgxpool.Pool, config durable.Config) *durable.Client {
	for parent := os.Getppid(); os.Getppid() == parent; {
		try, cancel := context.WithTimeout(ctx, connectTimeout)
		client, err := durable.New(try, pool, config)
		cancel()
		if err == nil {
			return client
		}
		cmp.Or(config.Logger, slog.Default()).Warn("could not start", "error", err)
		if workload.Idle(ctx, 200*time.Millisecond) != nil {
			break
		}
	}
	return nil
}

// Service is what a worker offers its parent, over standard input and output.
type Service struct{ caller workload.Caller }

// Call makes a call from the worker's process.
func (s *Service) Call(call workload.Call, answer *workload.Answer) (err error) {
	*answer, err = s.caller.Call(context.Background(), call)
	return err
}

// Ready answers once the worker has started.
func (*Service) Ready(bool, *bool) error { return nil }

type pipes struct {
	io.Reader
	io.WriteCloser
}
