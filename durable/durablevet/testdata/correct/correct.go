// Package correct must get no report.
package correct

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers"
)

var errDeclined = &durable.Error{Code: "DECLINED"}

func computes(ctx durable.Context, words []string) error {
	text, err := json.Marshal(words)
	sort.Slice(words, func(i, j int) bool { return words[i] < words[j] })
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s", fmt.Sprintf("%q", text), url.QueryEscape(http.StatusText(200)))
	regexp.MustCompile("a").MatchString(b.String())
	ctx.Now().Add(time.Hour).After(time.Unix(0, 0).Truncate(time.Minute))
	ctx.Logger().InfoContext(context.Background(), "rolled", "die", ctx.Random().IntN(6), "seeded", rand.New(rand.NewPCG(1, 2)).Int())
	uuid.NewSHA1(uuid.MustParse(ctx.UID()), text)
	helpers.Format(1)
	helpers.Measure()
	defer ctx.Logger().Info("left", "at", ctx.Now())
	if os.IsNotExist(err) || errors.Is(err, pgx.ErrNoRows) {
		return errDeclined.Withf("no")
	}
	return fmt.Errorf("failed: %w", err)
}

type shop struct{ sold int }

var calls int

func (s *shop) fetch(context.Context) (int, error) { _, err := http.Get(""); return 0, err }

func (s *shop) steps(ctx durable.Context, done chan int, request struct{ ID int }) {
	durable.Do(ctx, "literal", func(step context.Context) (err error) {
		ctx.Logger().Info(ctx.UID(), "key", durable.StepKey(step))
		calls++
		s.sold++
		n := 0
		go func() { n++; done <- n }()
		_, err = json.Marshal(&request)
		select {
		case <-time.After(time.Second):
		case <-step.Done():
		}
		return err
	})
	durable.Step(ctx, "method", s.fetch)
	durable.Do(ctx, "made", helpers.Remove("x"))
	read := func() ([]byte, error) { return os.ReadFile("x") }
	durable.GoStep(ctx, "closure", func(context.Context) ([]byte, error) { return read() })
	durable.TxDo(ctx, "tx", func(ctx context.Context, tx pgx.Tx) error { _, err := tx.Exec(ctx, ""); return err })
	durable.SQLDo(ctx, "sql", func(ctx context.Context, tx *sql.Tx) error { _, err := tx.ExecContext(ctx, ""); return err })
	helpers.Retrying(ctx, "wrapped", func() (time.Time, error) { return time.Now(), nil })
	for _, step := range []func(context.Context) error{func(context.Context) error { return os.Remove("x") }} {
		durable.Do(ctx, "table", step)
	}
	total := 0
	add := func(n int) { total += n }
	n, _ := durable.Go(ctx, "branch", func(ctx durable.Context) (n int, err error) {
		n++
		return n, durable.Sleep(ctx, time.Hour)
	}).Wait(ctx)
	add(n)
}

func countsUploads() durable.Handler {
	uploads := 0
	return durable.Workflow[int, int]{}.Handle(func(ctx durable.Context, _ int) (int, error) {
		return durable.Step(ctx, "upload", func(context.Context) (int, error) { uploads++; return uploads, nil })
	})
}

func ordered(ctx durable.Context, owed map[string]int) {
	total := 0
	for who, cents := range owed {
		total += cents
		ctx.Logger().Info(who, "uid", ctx.UID())
	}
	for range owed {
		durable.Sleep(ctx, time.Second)
	}
	for _, who := range slices.Sorted(maps.Keys(owed)) {
		helpers.Pay(ctx, who)
	}
	helpers.PayAll(ctx, helpers.SortedKeys(owed))

	a, b, c, d := helpers.Keys(owed), helpers.Keys(owed), helpers.Keys(owed), helpers.Keys(owed)
	sort.Strings(a)
	sort.Sort(sort.StringSlice(b))
	helpers.Arrange(c)
	d = append(d[:0], "ann")
	helpers.PayAll(ctx, slices.Concat(a, b, c, d))

	ranked := make([]string, len(owed))
	for who, rank := range owed {
		ranked[rank] = who
	}
	helpers.PayAll(ctx, ranked)

	recorded, _ := durable.Step(ctx, "list", func(context.Context) ([]string, error) { return helpers.Keys(owed), nil })
	helpers.PayAll(ctx, recorded)

	//durablevet:ignore The map has one entry.
	for who := range owed {
		helpers.Pay(ctx, who)
	}
}

func notWorkflowCode(functions map[string]func(durable.Context, int) (int, error)) (handlers []durable.Handler) {
	fmt.Println(time.Now())
	for name, fn := range functions {
		handlers = append(handlers, durable.Workflow[int, int]{Name: name}.Handle(fn))
	}
	return handlers
}

type base struct{ ID string }

type cents struct{ n int }

func (cents) MarshalJSON() ([]byte, error) { return nil, nil }
func (*cents) UnmarshalJSON([]byte) error  { return nil }

type whole struct {
	base
	At       time.Time
	Wrapped  struct{ time.Time }
	Price    cents
	Big      *big.Int
	Bigs     []big.Int
	Raw      json.RawMessage
	Document map[string]any
	Hosts    map[netip.Addr]uuid.UUID
	Failure  *durable.Error
	Children []whole
	cache    []int `json:"-"`
	mu       sync.Mutex
	_        int
}

var _ durable.Workflow[*whole, struct{}]

func staysInMemory(ctx durable.Context) {
	durable.Go(ctx, "branch", func(durable.Context) (shop, error) { return shop{}, nil })
}
