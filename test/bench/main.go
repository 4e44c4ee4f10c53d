// Command bench measures the library against DBOS Go and Restate, and against itself, on one PostgreSQL with fsync on.
// Each trial gets a process and a database of its own, the sides take turns, and every result is checked.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/datalayer/datalayer-durable/internal/localpg"
)

var (
	only     = flag.String("only", "", `comparisons to run, separated by commas, or "all"; by default those against the peers`)
	rounds   = flag.Int("rounds", 3, "trials of each side")
	oursOnly = flag.Bool("ours", false, "skip the peers")
	peerPool = flag.Int("peer-pool", 40, "connections in DBOS's pool")
	server   = flag.String("database", "", "URL of a PostgreSQL superuser; by default one is started")
	profile  = flag.String("cpuprofile", "", "write a CPU profile of our side's last trial to this file, and of its worker process to this name with .worker added")
	txPool   = flag.Int("tx-pool", 40, "connections in the pool of our worker process, which only its transactional steps use")
	window   = flag.Duration("window", 2*time.Second, "how long the callers of a work go on starting jobs")
	soakFor  = flag.Duration("soak", 10*time.Minute, "length of the soak")
	openRuns = flag.Int("open-runs", 100_000, "runs that replay-check stores")
	distance = flag.Duration("distance", 2300*time.Microsecond, "what a distant database adds to each round trip")
	// These are how the program calls itself.
	trialName  = flag.String("trial", "", "internal")
	postmaster = flag.Int("postmaster", 0, "internal")
)

// comparison sets one of our trials against the best of some others.
type comparison struct {
	name, unit    string
	lowerIsBetter bool
	// extra comparisons run only when asked for.
	extra bool
	// once is for trials too long to repeat.
	once     bool
	settings map[string]string
	// sides holds ours first.
	sides []side
	// leftOut names a peer that has no side, and says why.
	leftOut string
}

type side struct {
	name  string
	trial trial
}

type trial = func(ctx context.Context, database string) (figures, error)

// figures holds a trial's measurement under the empty name, and any others that it reports.
type figures map[string]float64

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run := compareAll
	if *trialName != "" {
		run = runTrial
	}
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func selected() (chosen []comparison, err error) {
	all := comparisons()
	wanted := strings.FieldsFunc(strings.ToLower(*only), func(r rune) bool { return r == ',' || r == ' ' })
	var known []string
	for _, c := range all {
		known = append(known, c.name)
		if slices.Contains(wanted, c.name) || slices.Contains(wanted, "all") || len(wanted) == 0 && !c.extra {
			chosen = append(chosen, c)
		}
	}
	for _, name := range wanted {
		if name != "all" && !slices.Contains(known, name) {
			return nil, fmt.Errorf("no comparison is called %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func compareAll(ctx context.Context) (err error) {
	chosen, err := selected()
	if err != nil {
		return err
	}
	ownServer := *server == ""
	if ownServer {
		cluster, startErr := localpg.Start(ctx, localpg.Config{Settings: map[string]string{"max_connections": "200"}})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, cluster.Close()) }()
		*server = cluster.URL()
	}
	admin, err := pgx.Connect(ctx, *server)
	if err != nil {
		return err
	}
	defer func() { _ = admin.Close(ctx) }()
	var version, fsync string
	if err := admin.QueryRow(ctx, "SELECT current_setting('server_version'), current_setting('fsync')").Scan(&version, &fsync); err != nil {
		return err
	}
	if ownServer {
		*postmaster = parentOf(int(admin.PgConn().PID()))
	}
	fmt.Printf("PostgreSQL %s, fsync %s\n", version, fsync)
	for _, c := range chosen {
		if err := compare(ctx, admin, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func compare(ctx context.Context, admin *pgx.Conn, c comparison) error {
	if *oursOnly {
		c.sides = c.sides[:1]
	}
	results := make([][]figures, len(c.sides))
	for round := 0; round < *rounds && (round == 0 || !c.once); round++ {
		for i := range c.sides {
			result, err := spawnTrial(ctx, admin, c, i)
			if err != nil {
				return fmt.Errorf("%s: %w", c.sides[i].name, err)
			}
			results[i] = append(results[i], result)
		}
	}
	fmt.Printf("\n%s, in %s\n", c.name, c.unit)
	medians := make([]float64, len(c.sides))
	for i, s := range c.sides {
		values := series(results[i], "")
		medians[i] = quantile(values, 0.5)
		fmt.Printf("  %-24s median %-9s spread %s to %s", s.name, show(medians[i]), show(slices.Min(values)), show(slices.Max(values)))
		for _, name := range slices.Sorted(maps.Keys(results[i][0]))[1:] {
			fmt.Printf("; %s %s", name, show(quantile(series(results[i], name), 0.5)))
		}
		fmt.Println()
	}
	if len(medians) > 1 {
		if c.leftOut != "" {
			fmt.Println("  left out:", c.leftOut)
		}
		peer := slices.Max(medians[1:])
		ratio := medians[0] / peer
		if c.lowerIsBetter {
			peer = slices.Min(medians[1:])
			ratio = peer / medians[0]
		}
		fmt.Printf("%s ours=%s peer=%s ratio=%.2f\n", c.name, show(medians[0]), show(peer), ratio)
	}
	return nil
}

func spawnTrial(ctx context.Context, admin *pgx.Conn, c comparison, index int) (result figures, err error) {
	const name = "durable_bench"
	statements := []string{"DROP DATABASE IF EXISTS " + name + " WITH (FORCE)", "CREATE DATABASE " + name, "CHECKPOINT"}
	for setting, value := range c.settings {
		statements = append(statements, fmt.Sprintf("ALTER DATABASE %s SET %s = %s", name, setting, value))
	}
	for _, statement := range statements {
		if _, err := admin.Exec(ctx, statement); err != nil {
			return nil, err
		}
	}
	database, err := url.Parse(*server)
	if err != nil {
		return nil, err
	}
	database.Path = name
	output, err := self(ctx, c.name+"/"+strconv.Itoa(index), database.String()).Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &result)
	return result, err
}

func runTrial(ctx context.Context) error {
	if help := helpers()[*trialName]; help != nil {
		return profiled(func() error { return help(ctx, *server, serveUntilStopped) })
	}
	name, number, _ := strings.Cut(*trialName, "/")
	index, _ := strconv.Atoi(number)
	all := comparisons()
	measure := all[slices.IndexFunc(all, func(c comparison) bool { return c.name == name })].sides[index].trial
	if index > 0 {
		*profile = ""
	}
	return profiled(func() error {
		result, err := measure(ctx, *server)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(result)
	})
}

func series(results []figures, name string) (values []float64) {
	for _, result := range results {
		values = append(values, result[name])
	}
	return values
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}

func show(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.2f", value)
}
