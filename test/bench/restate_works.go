package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/ingress"
	restateserver "github.com/restatedev/sdk-go/server"
)

const restateWorkerRole = "Restate worker"

func restateOrder(ctx restate.WorkflowContext, o order) (_ order, err error) {
	for i := 0; i < orderSteps && err == nil; i++ {
		o, err = restate.Run(ctx, func(restate.RunContext) (order, error) { return o.advanced(), nil })
	}
	return o, err
}

func restateTurn(ctx restate.ObjectContext, m message) (order, error) {
	return restate.Run(ctx, func(restate.RunContext) (order, error) { return m.reply(), nil })
}

func serveAsRestateWorker(_ context.Context, _ string, serve func(string) error) error {
	handler, err := restateserver.NewRestate().WithLogger(slog.DiscardHandler, true).
		Bind(restate.NewWorkflow(orderFlow.Name).Handler("run", restate.NewWorkflowHandler(restateOrder))).
		Bind(restate.NewObject(chatFlow.Name).Handler(chatTurn.Name, restate.NewObjectHandler(restateTurn))).
		Handler()
	if err != nil {
		return err
	}
	worker := httptest.NewUnstartedServer(handler)
	worker.Config.Protocols = new(http.Protocols)
	worker.Config.Protocols.SetUnencryptedHTTP2(true)
	worker.Start()
	defer worker.Close()
	return serve(worker.URL)
}

// restateService is a client of Restate's server, which calls a worker in a third process.
type restateService struct {
	client *ingress.Client
	stop   func()
}

func openRestateService(ctx context.Context, database string) (service, error) {
	worker, stopWorker, err := startHelper(ctx, restateWorkerRole, database)
	if err != nil {
		return nil, err
	}
	address, stopServer, err := startRestate(ctx, worker)
	if err != nil {
		stopWorker()
		return nil, fmt.Errorf("starting %s: %w", restateProgram, err)
	}
	// Each caller keeps its connection.
	connections := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: slots}}
	return restateService{
		client: ingress.NewClient(address, ingress.WithHttpClient(connections)),
		stop:   func() { connections.CloseIdleConnections(); stopServer(); stopWorker() },
	}, nil
}

func (s restateService) order(ctx context.Context, o order) (order, error) {
	return ingress.Workflow[order, order](s.client, orderFlow.Name, o.ID, "run").Request(ctx, o)
}

// chat calls a virtual object, which needs no start and has no ending, so its replies are all that there is to check.
func (s restateService) chat(ctx context.Context, j job, talk func(turn) error) (job, error) {
	conversation := ingress.Object[message, order](s.client, chatFlow.Name, j.ID, chatTurn.Name)
	return j, talk(func(m message) (order, error) { return conversation.Request(ctx, m) })
}

func (s restateService) close() { s.stop() }
