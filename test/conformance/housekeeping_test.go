package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durabletest"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func gone(r *rig.Rig, uid string) bool {
	_, err := r.Client().Describe(r.Ctx, uid)
	return errors.Is(err, durable.ErrNotFound)
}

func TestRetentionFreesAUIDAndKeepsWhatALiveParentNeeds(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		var tally rig.Tally
		config := handlers(
			child.Handle(func(ctx durable.Context, _ int) (int, error) { return durable.Step(ctx, "work", tally.Step("work")) }),
			flow.Handle(func(ctx durable.Context, _ int) (int, error) {
				future, err := child.Child(ctx, "child", 0)
				if err != nil {
					return 0, err
				}
				_, _ = receivePing(ctx, 0)
				return future.Wait(ctx)
			}))
		r.Node(config, rig.NoCache)
		parent := rig.Start(r, flow, "parent", 0)
		r.Until("child", durable.Completed)

		config.Retention = time.Millisecond
		purger := r.Node(config, rig.NoCache)
		r.Eventually("the child is deleted", func() bool { return gone(r, "child") })
		purger.Stop(r.Ctx)
		assert.Equal(t, 2, rig.Result(r, rig.Start(r, child, "child", 0)), "a reused uid replays nothing")
		send(r, "parent", 0)
		assert.Equal(t, 1, rig.Result(r, parent))
	})
}

func TestRetentionWorksThroughABacklogInBatchesAndSurvivesAKill(t *testing.T) {
	r := postgres(t)
	size := backlog(8_000, 1_000_000)
	config := handlers(flow.Handle(func(ctx durable.Context, _ int) (int, error) {
		_, err := receivePing(ctx, 0)
		return 0, errors.Join(err, numbers.Append(ctx, 1))
	}))
	worker := r.Node(config)
	for _, uid := range []string{"old", "recent"} {
		run := rig.Start(r, flow, uid, 0)
		send(r, uid, 0)
		rig.Result(r, run)
	}
	rig.Start(r, flow, "open", 0)
	r.Until("open", durable.Waiting)
	worker.Stop(r.Ctx)
	execute(r, "UPDATE durable.run SET updated_at = now() - interval '2 days' WHERE uid <> 'recent'")
	cloneRun(r, "old", size, "")
	for _, table := range []string{"journal", "message", "post"} {
		execute(r, fmt.Sprintf(`INSERT INTO durable.%[1]s SELECT copy.* FROM durable.%[1]s AS model, generate_series(1, $1::integer) AS g,
			json_populate_record(model, json_build_object('run_id', lpad(to_hex(g), 32, '0'), 'key', g)) AS copy
			WHERE model.run_id = (SELECT id FROM durable.run WHERE uid = 'old')`, table), size)
	}
	// Each batch notes its size. The third then waits for this test's lock, to be killed halfway.
	execute(r, `CREATE TABLE durable.batch (runs integer); CREATE TABLE durable.barrier ();
		CREATE FUNCTION durable.note() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN
			INSERT INTO durable.batch SELECT count(*) FROM deleted;
			IF (SELECT count(*) FROM durable.batch) = 3 THEN LOCK durable.barrier; END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER note AFTER DELETE ON durable.run REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION durable.note()`)
	// The full size needs more than the rig's patience.
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience+time.Duration(size)*time.Millisecond)
	defer cancel()
	r.Ctx = ctx
	barrier, err := r.Pool.Begin(r.Ctx)
	require.NoError(t, err)
	defer barrier.Rollback(r.Ctx)
	_, err = barrier.Exec(r.Ctx, inSchema(r, "LOCK durable.barrier"))
	require.NoError(t, err)

	config.Retention = 24 * time.Hour
	worker = r.Node(config)
	const blocked = "pg_locks WHERE NOT granted AND relation = 'durable.barrier'::regclass"
	r.Eventually("the third batch is under way", func() bool { return count(r, blocked) == 1 })
	execute(r, "SELECT pg_terminate_backend(pid) FROM "+blocked)
	worker.Stop(r.Ctx)
	whole := func() (runs int) {
		runs = count(r, "durable.run WHERE status = 'completed'")
		assert.Equal(t, []int{2 * runs, runs, runs}, []int{count(r, "durable.journal"), count(r, "durable.message"), count(r, "durable.post")})
		return runs
	}
	assert.Equal(t, size+2-2000, whole())
	require.NoError(t, barrier.Rollback(r.Ctx))

	began := time.Now()
	r.Node(config)
	r.Node(config)
	r.Eventually("the backlog is gone", func() bool { return count(r, "(SELECT FROM durable.batch HAVING sum(runs) = $1) AS done", size+1) == 1 })
	t.Logf("deleting %d runs took %s", size, time.Since(began))
	assert.Equal(t, 1, whole())
	assert.Zero(t, count(r, "durable.batch WHERE runs > 1000"))
	assert.False(t, gone(r, "recent") || gone(r, "open"))
}

func codecOf(t *testing.T, first byte, others ...byte) durable.Codec {
	var keys [][]byte
	for _, other := range others {
		keys = append(keys, bytes.Repeat([]byte{other}, 32))
	}
	codec, err := durable.NewAESCodec(bytes.Repeat([]byte{first}, 32), keys...)
	require.NoError(t, err)
	return codec
}

func TestWithTheCodecNoTableHoldsAPayloadInClear(t *testing.T) {
	r := postgres(t)
	const secret = "swordfish-4242"
	keeper, confidant := durable.Workflow[string, string]{Name: "Keeper"}, durable.Workflow[string, string]{Name: "Confidant"}
	word, words := durable.Signal[string]{Name: "word"}, durable.Stream[string]{Name: "words"}
	blurter := durable.Workflow[string, string]{Name: "Blurter"}
	config := handlers(
		blurter.Handle(func(_ durable.Context, s string) (string, error) { panic(s) }),
		confidant.Handle(func(_ durable.Context, s string) (string, error) { return "", errors.New(s) }),
		keeper.Handle(func(ctx durable.Context, s string) (string, error) {
			_, _ = durable.Step(ctx, "twice", func(ctx context.Context) (string, error) {
				if durable.StepAttempt(ctx) == 1 {
					return "", errors.Join(errors.New(s), durable.Progress[string]{}.Save(ctx, s))
				}
				return s, nil
			}, durable.Retry(durable.RetryPolicy{Delay: time.Millisecond}))
			_, _ = confidant.Call(ctx, "child", s)
			_, _ = durable.GoStep(ctx, "branch", func(context.Context) (int, error) { panic(s) }).Wait(ctx)
			heard, err := word.Receive(ctx, durable.Forever)
			return heard, errors.Join(err, stage.Set(ctx, s), words.Append(ctx, s))
		}))
	config.Codec = codecOf(t, 1)
	client := r.Node(config).Client
	run, err := keeper.Start(r.Ctx, client, "run", secret)
	require.NoError(t, errors.Join(err, word.Send(r.Ctx, client, "run", secret),
		keeper.Schedule(r.Ctx, client, durable.Schedule{Name: "s", Cron: "@yearly"}, secret)))
	assert.Equal(t, secret, rig.Result(r, run))
	_, err = client.Fork(r.Ctx, "run", "", "fork")
	require.NoError(t, err)

	blurting, err := blurter.Start(r.Ctx, client, "", secret)
	require.NoError(t, err)
	assert.Contains(t, rig.Stall(r, blurting, durable.ErrPanic).Message, secret)

	holding := func(text string) int {
		return count(r, `pg_tables WHERE schemaname = $1
			AND strpos(query_to_xml(format('TABLE %I.%I', schemaname, tablename), true, false, '')::text, $2) > 0`, r.Schema, text)
	}
	assert.Positive(t, holding("Confidant"))
	assert.Zero(t, holding(secret))

	_, err = r.Client().Describe(r.Ctx, "run")
	assert.ErrorIs(t, err, durable.ErrBadValue, "a client without the codec")
	values, _ := drain(t, words.Read(r.Ctx, client, "run", 0))
	assert.Equal(t, []string{secret}, values)

	history, err := client.Export(r.Ctx, "run")
	require.NoError(t, err)
	text, err := json.Marshal(history)
	require.NoError(t, errors.Join(err, json.Unmarshal(text, &history)))
	config.Codec = nil
	durabletest.Run(t, config, func(t *testing.T, env *durabletest.Env) { assert.NoError(t, env.Replay(history)) })
}

func TestARunLivesThroughTheCodecsArrivalAndItsRotation(t *testing.T) {
	rig.Each(t, func(t *testing.T, r *rig.Rig) {
		config := handlers(flow.Handle(func(ctx durable.Context, sum int) (int, error) {
			for range 3 {
				n, err := receivePing(ctx, 0)
				if err != nil {
					return 0, err
				}
				n, _ = durable.Step(ctx, "keep", give(n))
				sum += n
			}
			return sum, nil
		}))
		rig.Start(r, flow, "run", 1000)
		era := func(codec durable.Codec, n int, status durable.Status) *rig.Node {
			config.Codec = codec
			worker := r.Node(config)
			if n > 0 {
				require.NoError(t, ping.Send(r.Ctx, worker.Client, "run", n))
			}
			r.Eventually("the run is "+string(status), func() bool { return list(r, durable.Filter{})[0].Status == status })
			worker.Drain(r.Ctx)
			return worker
		}
		era(nil, 1, durable.Waiting)
		era(codecOf(t, 1), 10, durable.Waiting)

		// Dropping a key too soon stops the run, and loses nothing.
		hasty := era(codecOf(t, 2), 100, durable.Waiting)
		_ = rig.Stall(r, flow.Run(hasty.Client, "run"), durable.ErrMismatch)
		require.NoError(t, hasty.Retry(r.Ctx, "run"))
		era(codecOf(t, 2, 1), 0, durable.Completed)
		assert.Equal(t, 1111, rig.Result(r, flow.Run(hasty.Client, "run")))
	})
}

func TestTheAESCodecRefusesBadKeysAndAlteredData(t *testing.T) {
	t.Parallel()
	_, err := durable.NewAESCodec(make([]byte, 32), make([]byte, 16))
	assert.ErrorContains(t, err, "key 2 is 16 bytes long")
	codec := codecOf(t, 1)
	first, _ := codec.Encode([]byte("same"))
	second, _ := codec.Encode([]byte("same"))
	assert.NotEqual(t, first, second)
	first[len(first)/2]++
	for _, stored := range [][]byte{first, second[:5], nil} {
		_, err = codec.Decode(stored)
		assert.Error(t, err)
	}
}
