package remote

import (
	"cmp"
	"context"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
)

type countCommand struct {
	flags
	wire.Filter
	By string `placeholder:"GROUPING" help:"Group by status, workflow, version or error_code."`
}

func (c countCommand) Run(ctx context.Context, line *kong.Context) error {
	return c.call(ctx, func(ctx context.Context, server *client.Client) error {
		if err := checkNoFilterIsRepeated(line); err != nil {
			return err
		}
		counts, err := server.Count(ctx, c.Filter, wire.Grouping(c.By))
		if err != nil {
			return err
		}
		return c.print(counts, func(out *report) {
			for _, group := range counts.Groups {
				out.row(strconv.Itoa(group.Runs), cmp.Or(group.Value, "(none)"))
			}
			if c.By == "" {
				out.row(strconv.Itoa(counts.Total))
			} else {
				out.row(strconv.Itoa(counts.Total), "in all")
			}
		})
	})
}
