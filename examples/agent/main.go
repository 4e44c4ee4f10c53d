// Agent is an AI agent's loop: it streams its model's tokens, and waits for a person to approve a
// destructive tool. The model and the tools are scripted, and touch nothing.
//
//	go run ./examples/agent
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/examples/internal/database"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	pool, closeDatabase, err := database.Open(ctx, "")
	if err != nil {
		return err
	}
	defer closeDatabase()
	client, err := durable.New(ctx, pool, durable.Config{Schema: database.Schema, Workflows: []durable.Handler{Agent.Handle(agent)}})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)

	// All that follows could be in another process, such as a web server.
	run, err := Agent.Start(ctx, client, "", "Free some disk space.")
	if err != nil {
		return err
	}
	keyboard := bufio.NewScanner(os.Stdin)
	for item, err := range Events.Follow(ctx, client, run.UID, 0) {
		switch event := item.Value; {
		case err != nil:
			return err
		case event.Turn > 0:
			fmt.Printf("\nturn %d: ", event.Turn)
		case event.Question != nil:
			fmt.Printf("\nAllow %q? [y/N] ", event.Question.Tool)
			keyboard.Scan()
			answer := strings.ToLower(strings.TrimSpace(keyboard.Text()))
			if err := Approval(event.Question.Turn).Send(ctx, client, run.UID, answer == "y" || answer == "yes"); err != nil {
				return err
			}
		default:
			fmt.Print(event.Token)
		}
	}
	answer, err := run.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\nresult: %s\n", answer)
	return nil
}
