package main

import (
	"fmt"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/admintoken"
	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

type linkCommand struct {
	Token bool `help:"Print only the token, for a script to send as Authorization: Bearer."`
}

func (c linkCommand) Run() error {
	e := settings.ReadEnvironment()
	folder := admintoken.FolderOf(e)
	port, err := folder.Port(e)
	if err != nil {
		return err
	}
	text, err := folder.Read(port)
	if err != nil {
		return err
	}
	if text == "" {
		return fmt.Errorf("there is no %s: run this beside the server, as its user, and with its %s and %s",
			folder.File(port), settings.AdminPortVariable, settings.RuntimeDirVariable)
	}
	if !c.Token {
		text = admintoken.Link(port, text)
	}
	_, err = fmt.Println(text)
	return err
}
