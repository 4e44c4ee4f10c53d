package durable_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

var publish = durable.Workflow[string, string]{Name: "Publish"}

// publisher builds and uploads. Its first upload fails.
func publisher() durable.Handler {
	uploads := 0
	return publish.Handle(func(ctx durable.Context, site string) (string, error) {
		if err := durable.Do(ctx, "build", func(context.Context) error { fmt.Println("building"); return nil }); err != nil {
			return "", err
		}
		return durable.Step(ctx, "upload", func(context.Context) (string, error) {
			if uploads++; uploads == 1 {
				return "", errors.New("the disk is full")
			}
			return site + " is live", nil
		})
	})
}

func ExampleClient_Retry() {
	ctx := context.Background()
	client := inMemory(ctx, publisher())
	defer client.Stop(ctx)

	run := must(publish.Start(ctx, client, "", "the blog"))
	_, err := run.Result(ctx)
	fmt.Println(err)
	check(client.Retry(ctx, run.UID))
	fmt.Println(run.Result(ctx))
	// Output:
	// building
	// step upload: the disk is full
	// the blog is live <nil>
}

func ExampleClient_Fork() {
	ctx := context.Background()
	client := inMemory(ctx, publisher())
	defer client.Stop(ctx)

	must(publish.Start(ctx, client, "first", "the blog"))
	check(client.Wait(ctx, "first"))
	must(client.Fork(ctx, "first", "upload", "second"))
	fmt.Println(publish.Run(client, "second").Result(ctx))
	fmt.Println("the first is still", must(client.Describe(ctx, "first")).Status)
	// Output:
	// building
	// the blog is live <nil>
	// the first is still failed
}

func ExampleClient_Pause() {
	launch := durable.Signal[string]{Name: "launch"}
	rollout := durable.Workflow[int, int]{Name: "Rollout"}
	ctx := context.Background()
	client := inMemory(ctx, rollout.Handle(func(ctx durable.Context, _ int) (int, error) {
		release, err := launch.Receive(ctx, durable.Forever)
		if err != nil {
			return 0, err
		}
		return 0, durable.Do(ctx, "deploy", func(context.Context) error { fmt.Println("deploying", release); return nil })
	}))
	defer client.Stop(ctx)

	run := must(rollout.Start(ctx, client, "", 0))
	check(client.Pause(ctx, run.UID))
	check(launch.Send(ctx, client, run.UID, "v2"))
	fmt.Println("resuming")
	check(client.Resume(ctx, run.UID))
	must(run.Result(ctx))
	// Output:
	// resuming
	// deploying v2
}

func ExampleClient_Export() {
	ctx := context.Background()
	client := inMemory(ctx, publisher())
	defer client.Stop(ctx)

	must(publish.Start(ctx, client, "blog", "the blog"))
	check(client.Wait(ctx, "blog"))
	history := must(client.Export(ctx, "blog")) // Save it as JSON, for durabletest to replay.
	fmt.Println(history.Workflow, history.Status, "with", len(history.Records), "records")
	// Output:
	// building
	// Publish failed with 2 records
}

func ExampleConfig_retention() {
	ping := durable.Workflow[int, int]{Name: "Ping"}
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Workflows: []durable.Handler{ping.Handle(func(durable.Context, int) (int, error) { return 0, nil })},
		Retention: time.Millisecond, // More likely 30 days.
	}))
	defer client.Stop(ctx)

	_, err := ping.Start(ctx, client, "ping-1", 0)
	for ; err == nil; time.Sleep(10 * time.Millisecond) {
		_, err = client.Describe(ctx, "ping-1")
	}
	fmt.Println(err)
	// Output: no such run
}

func ExampleNewAESCodec() {
	oldKey, newKey := make([]byte, 32), make([]byte, 32) // Yours come from a secret store.
	must(rand.Read(oldKey))
	must(rand.Read(newKey))
	stored := must(must(durable.NewAESCodec(oldKey)).Encode([]byte("from before the rotation")))

	rotated := must(durable.NewAESCodec(newKey, oldKey))
	fmt.Printf("%s\n", must(rotated.Decode(stored)))

	echo := durable.Workflow[string, string]{Name: "Echo"}
	ctx := context.Background()
	client := must(durable.NewInMemory(ctx, durable.Config{
		Workflows: []durable.Handler{echo.Handle(func(_ durable.Context, s string) (string, error) { return s, nil })},
		Codec:     rotated,
	}))
	defer client.Stop(ctx)
	fmt.Println(must(echo.Start(ctx, client, "", "stored under the new key")).Result(ctx))
	// Output:
	// from before the rotation
	// stored under the new key <nil>
}
