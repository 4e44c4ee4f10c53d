// Package durable runs ordinary Go functions that survive crashes and deploys, on nothing but PostgreSQL.
//
// # A workflow
//
// A [Workflow] is a name and two types. Its function does its work in steps:
//
//	var Refund = durable.Workflow[Order, Receipt]{Name: "Refund", Queue: "payments"}
//	var Decision = durable.Signal[Verdict]{Name: "decision"}
//
//	func (b *Billing) Refund(ctx durable.Context, order Order) (Receipt, error) {
//		verdict, err := Decision.Receive(ctx, 72*time.Hour)
//		if err != nil || !verdict.Approved {
//			return Receipt{}, err
//		}
//		return durable.Step(ctx, "pay", func(ctx context.Context) (Receipt, error) {
//			return b.bank.Pay(ctx, order)
//		}, durable.AtMostOnce())
//	}
//
// Each [Step]'s outcome is stored before the function sees it. If the process dies, another calls
// the function again from the top, and the steps that are stored answer at once without running.
// So there is one rule: between steps, the function must do the same thing every time. I/O, clocks,
// random numbers and the order of a map belong in steps, or come from the [Context].
//
// # Running it
//
// A [Client] with workflows is a worker. One without can still start, signal, cancel and read runs.
//
//	client, err := durable.New(ctx, pool, durable.Config{
//		Workflows: []durable.Handler{Refund.Handle(billing.Refund)},
//	})
//	defer client.Stop(ctx)
//
//	run, err := Refund.Start(ctx, client, "refund-42", order)
//	err = Decision.Send(ctx, client, "refund-42", Verdict{Approved: true})
//	receipt, err := run.Result(ctx)
//
// The uid is yours to choose, and starting it twice gives the same run. [Workflow.StartTx] starts it
// inside your own transaction.
//
// # Waiting
//
// [Sleep], [Signal.Receive], [Future.Wait] on a child, [Race] and the pause before a [Retry] hold no
// slot and no connection: the run is a row until something wakes it. It may then go on in another
// process, so the first one unwinds the function with runtime.Goexit. Deferred calls run at that
// point too. Keep side effects out of them, or in steps, which don't run during an unwinding.
//
// # Errors
//
// A step's error comes back as an [*Error], the first time too, so that a replay takes the same
// path. Only its code, text and details survive; compare with errors.Is against codes you declare.
// A step is tried once unless it has a [Retry] policy.
//
// # Cancelling
//
// After [Client.Cancel], every step and wait returns [ErrCancelled], except under [Context.WithoutCancel]:
//
//	if err := durable.Sleep(ctx, time.Hour); err != nil {
//		return Receipt{}, errors.Join(err, durable.Do(ctx.WithoutCancel(), "release", release))
//	}
//
// # Changing it
//
// Add, remove or reorder uniquely named steps, and deploy. Where a change could repeat, skip or swap an open
// run's work, or the function panics, the run stalls instead: see [Stall]. Its message names the line, such
// as [Was], that lets it go on. [CheckReplay] finds such runs before the deploy.
//
// # Going further
//
// [Go], [Map] and [Workflow.Child] work in parallel. [TxStep] commits your writes with the step's
// record. [Limits] bound a queue across workers, and [Workflow.Schedule] starts runs by cron. [State]
// and [Stream] let clients look in. [Lock], [OneAtATime] and [Throttle] keep the runs of one key apart.
// Package durabletest runs workflows with no database and no waiting.
package durable
