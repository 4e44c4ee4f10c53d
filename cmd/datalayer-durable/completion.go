package main

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/workflows"
)

// completionScripts have the shell ask this program, which answers in [answerCompletion].
var completionScripts = map[string]string{
	"bash": "complete -C datalayer-durable datalayer-durable",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -C datalayer-durable datalayer-durable",
	"fish": "complete -f -c datalayer-durable -a '(env COMP_LINE=(commandline -cp) datalayer-durable)'",
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

// answerCompletion prints the candidates and exits, if a shell is asking.
func answerCompletion(parser *kong.Kong) {
	statuses := []string{"open", "ended"}
	for _, status := range wire.Statuses() {
		statuses = append(statuses, string(status))
	}
	kongplete.Complete(parser, kongplete.WithPredictors(map[string]complete.Predictor{
		"status":   complete.PredictSet(statuses...),
		"queue":    complete.PredictSet(slices.Sorted(maps.Keys(workflows.Queues()))...),
		"workflow": complete.PredictFunc(workflowNames),
	}))
}

func workflowNames(complete.Args) (names []string) {
	catalog, err := workflows.New(workflows.Settings{Platform: platform.Settings{Projection: platform.ProjectionNone}}, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil
	}
	for _, entry := range catalog.Entries {
		names = append(names, entry.Name)
	}
	return names
}
