package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// StalledPrefix begins the status message of a task whose run is stalled. The message that it had before is on the
// following lines, from where it is put back.
const StalledPrefix = "Stalled ("

// ProjectStall implements catalog.HaltProjector.
func (t tracker[A]) ProjectStall(ctx context.Context, run catalog.Run, cause func() (*durabletype.Error, error)) error {
	return t.write(ctx, run, ownerOf(run), change{fields: func(row Task) (solr.Fields, error) {
		stall, err := cause()
		if err != nil {
			return nil, err
		}
		message := row.String("status_message")
		shown := strings.HasPrefix(message, StalledPrefix)
		if shown {
			_, message, _ = strings.Cut(message, "\n")
		}
		switch {
		case stall != nil:
			// Written even if it is shown, so that a removal decided before this stall conflicts. The cause's text
			// is left out: it is for operators, and may hold anything that was panicked with.
			message = StalledPrefix + stall.Code + "): the task can't go on until the service is repaired. It can be cancelled.\n" + message
			return solr.Fields{"status": cmp.Or(row.Status(), Working), "status_message": strings.TrimSuffix(message, "\n")}, nil
		case !shown:
			return nil, nil
		case message == "":
			return solr.Fields{"status_message": nil}, nil
		default:
			return solr.Fields{"status_message": message}, nil
		}
	}})
}

// ProjectTermination implements catalog.HaltProjector.
func (t tracker[A]) ProjectTermination(ctx context.Context, run catalog.Run, failure *durabletype.Error) error {
	return t.write(ctx, run, ownerOf(run), change{fields: fixed(endingFields(durabletype.Cancelled, failure)), ending: true})
}

// ownerOf reads what it can, since a halt must be shown whatever state the arguments are in.
func ownerOf(run catalog.Run) (owner Owner) {
	_ = json.Unmarshal(run.Arguments, &owner)
	return owner
}
