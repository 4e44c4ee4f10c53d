package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/api/client"
	"github.com/datalayer/datalayer-durable/api/wire"
	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/engine/store"
	"github.com/datalayer/datalayer-durable/test/rig"
)

var empty = json.RawMessage(`{}`)

func (s *shop) overHTTP() *client.Client {
	c, err := client.New(client.Config{URL: s.url})
	require.NoError(s.T, err)
	return c
}

// rewrite leaves a row as the first version would have stored it, which tidied no name.
func (s *shop) rewrite(table, column, from, to string) {
	tag, err := s.Pool.Exec(s.Ctx, fmt.Sprintf("UPDATE %s.%s SET %s = $2 WHERE %[3]s = $1", s.Schema, table, column), from, to)
	require.NoError(s.T, err)
	require.Positive(s.T, tag.RowsAffected())
}

func (s *shop) listed(filter wire.Filter) (uids []string) {
	page, err := s.Client().List(s.Ctx, durable.Filter(filter.Library()))
	require.NoError(s.T, err)
	for _, run := range page.Runs {
		uids = append(uids, run.UID)
	}
	var served []string
	for run, err := range s.overHTTP().All(s.Ctx, filter) {
		require.NoError(s.T, err)
		served = append(served, run.UID)
	}
	assert.Equal(s.T, uids, served, "the library and the API list the same for %+v", filter)
	return uids
}

func TestAUIDWithSpaceAroundItMeansTheSameRunInEveryCall(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		s, ctx, c := newShop(t, r), r.Ctx, r.Client()
		require.Equal(t, "o", rig.Start(r, order, " o ", empty).UID)
		s.awaitDecision("o", `{}`)
		for _, typed := range []string{"o ", "\to\r\n", "\u00a0o"} {
			assert.True(t, rig.Start(r, order, typed, empty).Existed)
			run, err := s.overHTTP().Start(ctx, "order\n", typed, empty)
			require.NoError(t, err)
			assert.Equal(t, "o", run.UID)
			assert.Equal(t, "o", r.Describe(typed).UID)
			assert.Equal(t, []string{"o"}, s.listed(wire.Filter{UID: typed, Workflow: " ORDER\n", Queue: "Orders "}))
			assert.Equal(t, []string{"o-box"}, s.listed(wire.Filter{Parent: typed, UIDPrefix: " o-\n"}))

			_, err = c.Timeline(ctx, typed, 0)
			require.NoError(t, err)
			_, err = c.Export(ctx, typed)
			require.NoError(t, err)
			require.NoError(t, c.Pause(ctx, typed))
			require.NoError(t, c.Resume(ctx, typed))
			require.ErrorIs(t, c.Retry(ctx, typed), durable.ErrConflict)
			require.ErrorIs(t, c.Accept(ctx, typed), durable.ErrConflict)
		}
		for _, typed := range []string{"f ", " f\n"} {
			fork, err := c.Fork(ctx, "o\n", " Reserve", typed)
			require.NoError(t, err)
			assert.Equal(t, "f", fork.UID)
		}
		require.NoError(t, c.Terminate(ctx, "f\n", ""))
		require.NoError(t, decision.Send(ctx, c, "o\n", empty))
		require.NoError(t, c.Wait(ctx, " o"))
		assert.JSONEq(t, `{}`, string(rig.Result(r, order.Run(c, "o\n"))))
		require.ErrorIs(t, c.Cancel(ctx, " o\n", ""), durable.ErrEnded)

		_, err := order.Start(ctx, c, " ", empty)
		require.ErrorIs(t, err, durable.ErrInvalid, "it would get a fresh uid at each repeat")
		for _, other := range []string{"O", "o/"} {
			assert.False(t, rig.Start(r, order, other, empty).Existed, "ids and paths differ by as little")
		}
	})
}

func TestARunStoredUnderAnUntidyUIDIsReachedByItAndNotStartedAgain(t *testing.T) {
	t.Parallel()
	s := newShop(t, rig.Postgres(t))
	ctx, web := s.Ctx, s.overHTTP()
	for uid, stored := range map[string]string{"alone": " alone ", "second": "twin ", "blank": " "} {
		s.awaitDecision(uid, `{}`)
		s.rewrite("run", "uid", uid, stored)
		s.rewrite("run", "parent_uid", uid, stored)
	}
	s.awaitDecision("twin", `{}`)
	before := s.listed(wire.Filter{Workflow: "Order"})

	for _, uid := range []string{" alone ", "twin ", "twin", " "} {
		assert.Equal(t, uid, rig.Start(s.Rig, order, uid, empty).UID)
		run, err := web.Describe(ctx, uid)
		require.NoError(t, err)
		assert.Equal(t, uid, run.UID)
		require.NoError(t, s.Client().Pause(ctx, uid))
		assert.True(t, s.Describe(uid).Paused)
		require.NoError(t, web.Resume(ctx, uid))
		require.NoError(t, web.Signal(ctx, uid, "decision", uid, ""))
		assert.JSONEq(t, fmt.Sprintf("%q", uid), string(rig.Result(s.Rig, order.Run(s.Client(), uid))))
	}
	run, err := web.Start(ctx, "Order", " alone ", empty)
	require.NoError(t, err)
	assert.Equal(t, " alone ", run.UID)
	assert.ElementsMatch(t, before, s.listed(wire.Filter{Workflow: "Order"}))
	assert.Equal(t, []string{"twin "}, s.listed(wire.Filter{UID: "twin "}))
	assert.Equal(t, []string{"second-box"}, s.listed(wire.Filter{Parent: "twin "}))
	assert.Equal(t, []string{" alone "}, s.listed(wire.Filter{UIDPrefix: " al"}))
}

func TestAChildsUIDIsTidiedUnlessARunHasItAsWritten(t *testing.T) {
	t.Parallel()
	s := newShop(t, rig.Postgres(t))
	parent := durable.Workflow[string, string]{Name: "Parent"}
	s.Worker(parent.Handle(func(ctx durable.Context, uid string) (string, error) { return pack.Call(ctx, uid, "box") }))
	rig.Result(s.Rig, rig.Start(s.Rig, parent, "p", " c\n"))
	assert.Equal(t, []string{"c"}, s.listed(wire.Filter{Parent: "p"}))
	s.rewrite("run", "uid", "c", "c ")
	rig.Failure(s.Rig, rig.Start(s.Rig, parent, "q", "c "), durable.ErrUIDTaken)
}

func TestAnyUIDOfTheLibraryCanBeReachedOverHTTP(t *testing.T) {
	t.Parallel()
	s := newShop(t, rig.Memory(t))
	for _, uid := range []string{".", "..", "caf\uFFFD", "dir/"} {
		rig.Start(s.Rig, pack, uid, "box")
		run, err := s.overHTTP().Wait(s.Ctx, uid)
		require.NoError(t, err)
		assert.Equal(t, uid, run.UID)
	}
}

func TestTheConsoleOpensARunWhateverItsUID(t *testing.T) {
	b, s := setUp(t)
	for _, uid := range []string{"old", ".."} {
		rig.Result(s.Rig, rig.Start(s.Rig, pack, uid, "box of "+uid))
	}
	s.rewrite("run", "uid", "old", " old ")
	b.open(s.url)
	b.fill("[name=uid_prefix]", " old ")
	b.lists(uids, " old ")
	b.click(uids + " a")
	b.shows("#values", "box of old")
	b.open(s.runURL(".."))
	b.shows("#values", "box of ..")
}

func TestASignalsNameIsMatchedWithThoseThatTheRunKnows(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		s := newShop(t, r)
		send := func(uid, name string) error {
			return durable.Signal[json.RawMessage]{Name: name}.Send(r.Ctx, r.Client(), uid, empty)
		}
		s.awaitDecision("declared", `{}`)
		require.NoError(t, send("declared", " Decision\n"))
		r.Until("declared", durable.Completed)

		undeclared, alike := durable.Workflow[string, any]{Name: "Undeclared"}, durable.Workflow[string, any]{Name: "Alike"}
		receive := func(ctx durable.Context, name string) (any, error) {
			return durable.Signal[any]{Name: name}.Receive(ctx, durable.Forever)
		}
		r.Worker(undeclared.Handle(receive), alike.Handle(receive, durable.Signal[any]{Name: "go"}, durable.Signal[any]{Name: "GO"}))
		for awaited, typed := range map[string]string{"go": "go ", "stop ": "stop"} {
			run := rig.Start(r, undeclared, "", awaited)
			r.Until(run.UID, durable.Waiting)
			require.NoError(t, send(run.UID, typed))
			rig.Result(r, run)
		}
		for _, w := range []durable.Workflow[string, any]{undeclared, alike} {
			run := rig.Start(r, w, "", "go")
			r.Until(run.UID, durable.Waiting)
			err := send(run.UID, "Go")
			require.ErrorIs(t, err, durable.ErrInvalid)
			assert.Contains(t, err.Error(), "spell it")
		}
	})
}

func TestAnIdempotencyKeyIsTheSameThroughBothInterfacesAndAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newShop(t, rig.Postgres(t))
	s.awaitDecision("o", `{}`)
	require.NoError(t, s.Client().Pause(s.Ctx, "o"))
	send := func(key string) {
		require.NoError(t, decision.Send(s.Ctx, s.Client(), "o", empty, durable.IdempotencyKey(key)))
	}
	send(" k ")
	require.NoError(t, s.overHTTP().Signal(s.Ctx, "o", "decision", empty, " k "))
	send("k\n")
	require.Len(t, s.Describe("o").Signals, 1)

	old := store.DerivedID(store.ID{}, "decision", "old ")
	_, err := s.Pool.Exec(s.Ctx, "UPDATE "+s.Schema+".message SET token = $1, key = run_id::text || $2 WHERE topic = 'signal:decision'", old, old.String())
	require.NoError(t, err)
	send("old ")
	assert.Len(t, s.Describe("o").Signals, 1)
}

func TestStateAndStreamsAreFoundAsTheirNamesAreTyped(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		s := newShop(t, r)
		publisher := durable.Workflow[[]string, int]{Name: "Publisher"}
		r.Worker(publisher.Handle(func(ctx durable.Context, names []string) (int, error) {
			for _, name := range names {
				if err := errors.Join(durable.State[string]{Name: name}.Set(ctx, name), durable.Stream[string]{Name: name}.Append(ctx, name)); err != nil {
					return 0, err
				}
			}
			return 0, nil
		}))
		many := make([]string, 150)
		for i := range many {
			many[i] = fmt.Sprint("item-", 1000+i)
		}
		rig.Start(r, publisher, "many", many)
		rig.Start(r, publisher, "few", []string{"stage", "old ", "ab", "AB"})
		for _, c := range []struct{ uid, typed, meant string }{
			{"few", " Stage\n", "stage"}, {"few", "old", "old "}, {"few", "AB ", "AB"}, {"many", "item-1149\n", "item-1149"},
		} {
			var items []string
			for item, err := range (durable.Stream[string]{Name: c.typed}).Follow(r.Ctx, r.Client(), c.uid, 0) {
				require.NoError(t, err)
				items = append(items, item.Value)
			}
			value, _, err := durable.State[string]{Name: c.typed}.Get(r.Ctx, r.Client(), c.uid)
			require.NoError(t, err)
			var served string
			require.NoError(t, s.overHTTP().State(r.Ctx, c.uid, c.typed, &served))
			assert.Equal(t, []string{c.meant, c.meant, c.meant}, append(items, value, served))
		}
		require.ErrorIs(t, s.overHTTP().State(r.Ctx, "few", "Ab", new(string)), wire.ErrInvalid)
		require.ErrorIs(t, s.overHTTP().State(r.Ctx, "few", "none", new(string)), wire.ErrNotFound)
	})
}

func TestQueuesAndKeysAreTidiedInTheLibraryToo(t *testing.T) {
	t.Parallel()
	r := rig.Memory(t)
	mail := durable.Workflow[int, int]{Name: "Mail", Queue: "Mail "}
	config := durable.Config{
		Workflows: []durable.Handler{mail.Handle(func(_ durable.Context, n int) (int, error) { return n, nil })},
		Queues:    map[string]durable.Queue{" MAIL": {}, "bulk": {}},
	}
	r.Node(config)
	rig.Result(r, rig.Start(r, mail, "own", 1, durable.Key(" acme\n")))
	rig.Result(r, rig.Start(r, mail, "moved", 1, durable.OnQueue("Bulk\n")))
	assert.Equal(t, []string{"mail", "acme", "bulk"}, []string{r.Describe("own").Queue, r.Describe("own").Key, r.Describe("moved").Queue})

	config.Queues = map[string]durable.Queue{"Mail": {}, "mail": {}}
	_, err := durable.NewInMemory(context.Background(), config)
	require.ErrorContains(t, err, "twice")
}

func TestAKeyOfOnlySpaceIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.Memory(t)
	_, err := pack.Start(r.Ctx, r.Client(), "", "box", durable.Key(" "))
	require.ErrorIs(t, err, durable.ErrInvalid)
}

func TestAScheduleIsStoredOnceHoweverItsNameIsTyped(t *testing.T) {
	t.Parallel()
	s := newShop(t, rig.Postgres(t))
	put := func(name string) {
		require.NoError(t, pack.Schedule(s.Ctx, s.Client(), durable.Schedule{Name: name, Cron: "@yearly"}, "box"))
	}
	stored := func() (names []string) {
		schedules, err := s.Client().Schedules(s.Ctx)
		require.NoError(t, err)
		for _, schedule := range schedules {
			names = append(names, schedule.Name)
		}
		return names
	}
	put("old")
	s.rewrite("schedule", "name", "old", "old ")
	for _, name := range []string{"old ", " new", "new\n"} {
		put(name)
	}
	assert.Equal(t, []string{"new", "old "}, stored())
	require.NoError(t, errors.Join(s.Client().Unschedule(s.Ctx, "old "), s.Client().Unschedule(s.Ctx, "new ")))
	assert.Empty(t, stored())
}
