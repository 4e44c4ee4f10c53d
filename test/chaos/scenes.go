package main

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/datalayer/datalayer-durable/test/chaos/features"
	"github.com/datalayer/datalayer-durable/test/chaos/workload"
)

// sceneCount is how many scenes the round plays: one of each kind at least, but none beside old workers, which may lack their features.
func (o options) sceneCount() int {
	if o.from != "" {
		return 0
	}
	return max(int(o.share*float64(o.runs))/features.RunsPerScene, features.Kinds)
}

// playScenes spreads the second workload over the first.
func (r *round) playScenes(ctx context.Context) []features.Scene {
	scenes := make([]features.Scene, r.sceneCount())
	if len(scenes) == 0 {
		return nil
	}
	db := stdlib.OpenDB(*r.pool.Config().ConnConfig)
	defer db.Close()
	// A session that was opened while the database was read-only stays so.
	db.SetMaxIdleConns(0)
	driver := &features.Driver{Client: r.client, DB: db, Patience: r.patience}
	var playing sync.WaitGroup
	for n := range scenes {
		for int(r.started.Load()) < n*r.runs/len(scenes) && workload.Idle(ctx, 10*time.Millisecond) == nil {
		}
		playing.Go(func() { scenes[n] = driver.Play(ctx, n) })
	}
	playing.Wait()
	return scenes
}
