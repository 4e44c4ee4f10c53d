// Chat is one run for each user, which their first message starts, and whose replies are streamed. Type
// lines such as "ann: hello". The model is scripted.
//
//	go run ./examples/chat
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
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
	client, err := durable.New(ctx, pool, durable.Config{Schema: database.Schema, Workflows: []durable.Handler{Chat.Handle(chat, Say)}})
	if err != nil {
		return err
	}
	defer client.Stop(ctx)

	fmt.Println(`Type lines such as "ann: hello", and Ctrl-D to leave.`)
	keyboard := bufio.NewScanner(os.Stdin)
	for keyboard.Scan() {
		user, message, named := strings.Cut(keyboard.Text(), ":")
		if !named {
			user, message = "you", user
		}
		user = strings.TrimSpace(user)
		err := ask(ctx, client, user, rand.Text(), strings.TrimSpace(message), func(piece Piece) {
			if piece.Begin {
				fmt.Printf("to %s: ", user)
			}
			fmt.Print(piece.Token)
		})
		if errors.Is(err, durable.ErrRefused) || errors.Is(err, durable.ErrInvalid) || errors.Is(err, errNoReply) {
			fmt.Printf("(%v)", err)
		} else if err != nil {
			return err
		}
		fmt.Println()
	}
	return keyboard.Err()
}
