// Package mistakes has a case for each report.
package mistakes

import (
	"context"
	crypto "crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers"
)

func clock(ctx durable.Context) {
	start := time.Now()                                  // want `^workflow code reads the clock \(time.Now\): use ctx.Now$`
	_ = time.Since(start)                                // want `reads the clock`
	time.Sleep(time.Second)                              // want `sets a timer \(time.Sleep\): use durable.Sleep`
	context.WithTimeout(context.Background(), time.Hour) // want `sets a timer`
	now := time.Now
	now() // want `reads the clock \(time.Now\)`
	closure := func() time.Time {
		return time.Now() // want `reads the clock \(time.Now\)`
	}
	closure()
	durable.Go(ctx, "branch", func(durable.Context) (time.Time, error) {
		return time.Now(), nil // want `reads the clock`
	})
	durable.Do(ctx, time.Now().String(), helpers.Remove("x")) // want `reads the clock`
}

func chance(durable.Context) {
	rand.IntN(6)                    // want `draws a random value \(rand.IntN\): use ctx.Random`
	crypto.Text()                   // want `draws a random value`
	io.ReadFull(crypto.Reader, nil) // want `draws a random value \(rand.Reader\)`
	uuid.NewString()                // want `draws a random value \(uuid.NewString\)`
}

type bank interface {
	Charge(context.Context, int) error
}

func inputAndOutput(_ durable.Context, file *os.File, db *sql.DB, pool *pgxpool.Pool, b bank, client *durable.Client) {
	background := context.Background()
	os.Getenv("MODE")                             // want `does I/O \(os.Getenv\): move it into durable.Step`
	http.DefaultClient.Do(nil)                    // want `does I/O \(http.Client.Do\)`
	fmt.Fprint(file, 1)                           // want `does I/O \(os.File\)`
	db.Exec("")                                   // want `does I/O`
	pool.Exec(background, "")                     // want `as I/O does \(pgxpool.Pool.Exec\)`
	b.Charge(background, 1)                       // want `as I/O does \(mistakes.bank.Charge\)`
	client.Cancel(background, "", "")             // want `uses a durable.Client .*durable.StepClient`
	durable.StepKey(background)                   // want `works only in a step`
	durable.State[int]{}.SetInStep(background, 1) // want `works only in a step .*State.Set`
	fmt.Println()                                 // want `prints or logs on every replay \(fmt.Println\): use ctx.Logger`
	fmt.Fprintln(os.Stderr)                       // want `prints or logs`
	log.Print()                                   // want `prints or logs`
	slog.Info("")                                 // want `prints or logs`
	println()                                     // want `prints or logs`
}

func concurrency(_ durable.Context, c chan int, wait *sync.WaitGroup, group *errgroup.Group) {
	go func() {}()     // want `starts a goroutine: use durable.Go`
	wait.Go(func() {}) // want `starts a goroutine`
	group.Go(nil)      // want `starts a goroutine \(errgroup.Group.Go\)` `uses a channel`
	c <- 1             // want `uses a channel: use a durable.Future`
	for range c {      // want `uses a channel`
	}
	select { // want `uses select: use durable.Race`
	case c <- 1:
	case <-c:
		<-c // want `uses a channel`
	}
	close(c) // want `uses a channel`
}

func local() string { return helpers.Reference() }

func longer() string { return local() }

func throughCalls(ctx durable.Context) {
	helpers.Reference()           // want `reads the clock \(helpers.Reference -> deeper.Stamp -> deeper.now -> time.Now\)`
	longer()                      // want `\(mistakes.longer -> mistakes.local -> \.\.\. -> deeper.now -> time.Now\)`
	helpers.Now()                 // want `reads the clock \(helpers.Now -> time.Now\)`
	helpers.Store[int]{}.Load("") // want `does I/O \(helpers.Store.Load -> os.ReadFile\)`
	helpers.Odd(3)                // want `reads the clock \(helpers.Odd -> helpers.Even -> time.Now\)`
	helpers.Background(func() {   // want `starts a goroutine \(helpers.Background\)`
		os.Remove("") // want `does I/O`
	})
	clock(ctx) // It has reports of its own.
}

type host struct{ ctx durable.Context }

func (h host) nap() error {
	return durable.Sleep(h.ctx, time.Until(time.Time{})) // want `reads the clock`
}

func waivers(durable.Context) {
	time.Now() //durablevet:ignore It covers this line alone.
	time.Now() // want `reads the clock`
	//durablevet:ignore It covers the next line alone,
	// however long the reason.
	time.Now()
	time.Now() // want `reads the clock`
	time.Now() /* want `reads the clock` `a waiver needs a reason` */ //durablevet:ignore
}
