package contents

import (
	"context"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/durable/durabletype"
)

// tellContents cancels the work before the cancel route answers.
func (s steps) tellContents(ctx context.Context, _ catalog.Run, args Arguments, _ string) catalog.CancelReport {
	report := catalog.CancelReport{Service: "contents"}
	family, uid := args.work()
	switch {
	case family == platform.Attachments:
		report.Detail = "an attachment is detached, not cancelled"
	case !s.p.Contents.Usable():
		report.Detail = unusable
	default:
		work, err := s.p.Contents.Cancel(ctx, family, uid)
		ending := endings[work.Status]
		report.State, report.Cancelled = work.Status, err == nil && (ending == "" || ending == durabletype.Cancelled)
		if err != nil {
			report.Detail = err.Error()
		}
	}
	return report
}

// confirmCancel cancels the work if the route could not: Contents was away, the process died, or the cancel came
// from another run.
func (s steps) confirmCancel(ctx context.Context, call *catalog.Call, args Arguments) (catalog.Answer, error) {
	family, uid := args.work()
	if call.Outcome.Status != durabletype.Cancelled || family == platform.Attachments || !s.p.Contents.Usable() {
		return catalog.Done(nil)
	}
	work, err := s.p.Contents.Work(ctx, family, uid)
	switch {
	case err != nil || endings[work.Status] != "" || work.CancellationRequested || work.Status == "cancelling":
		return catalog.Answer{}, err
	case !call.Woke.Timer:
		// The route's own call may be on its way.
		return catalog.Await(catalog.Wait{For: s.p.Settings.Tick})
	default:
		_, err = s.p.Contents.Cancel(ctx, family, uid)
		return catalog.Answer{}, err
	}
}
