// Package features is the crash suite's second workload. It plays short scenes, each of which puts a few of the
// library's features to work, and checks each scene by the facts that its runs and its caller noted.
package features

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durableotel"
)

// Queue is the scenes' own, so that their many steps in a row don't each wait behind the first workload's backlog.
const Queue = "features"

// RunsPerScene is about how many runs a scene starts.
const RunsPerScene = 4

// Kinds is how many scenes it takes to play one of each kind.
const Kinds = len(scenarios)

// scenario is a kind of scene.
type scenario struct {
	name  string
	play  func(context.Context, *caller)
	check func(*checker)
}

// scenarios are played in turn. The slow ones come first, so that they don't hold up the end of a short round.
var scenarios = [...]scenario{
	{"schedule", playSchedule, checkSchedule},
	{"timeouts", playTimeouts, checkTimeouts},
	{"turns", playTurns, checkTurns},
	{"locks", playLocks, checkLocks},
	{"entity", playEntity, checkEntity},
	{"dialogue", playDialogue, checkDialogue},
	{"inbox", playInbox, checkInbox},
	{"throttle", playThrottle, checkThrottle},
	{"rate-limit", playRateLimit, checkRateLimit},
	{"tally", playTally, checkTally},
	{"family", playFamily, checkFamily},
	{"messenger", playMessenger, checkMessenger},
	{"sql", playSQL, checkSQL},
	{"transactions", playTransactions, checkTransactions},
}

// Install adds the scenes' workflows, queue, interceptor and tracing to the configuration of a worker.
func Install(config *durable.Config) {
	config.Workflows = append(config.Workflows,
		visitor.Handle(visit), entity.Handle(keepSum, deposit), teller.Handle(depositFromRun), inbox.Handle(emptyInbox, message), holder.Handle(hold),
		parent.Handle(raiseChildren), messenger.Handle(sendMessages), listener.Handle(listen, message),
		sqlWriter.Handle(writeSQL), slowSteps.Handle(runSlowSteps), tally.Handle(addToTally, message), ticker.Handle(tick),
		talker.Handle(talk, say, message))
	config.Queues[Queue] = durable.Queue{}
	config.Interceptors = append(config.Interceptors, durable.Interceptor{Step: interceptStep})
	*config = durableotel.Instrument(*config)
}
