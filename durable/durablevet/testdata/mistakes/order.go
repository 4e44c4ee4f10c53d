package mistakes

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/datalayer/datalayer-durable/durable"
	"github.com/datalayer/datalayer-durable/durable/durablevet/testdata/helpers"
)

func payEach(ctx durable.Context, owed map[string]int, shared *sync.Map) {
	for who := range owed { // want `^durable.Do follows the order of a map.*slices.Sorted\(maps.Keys\(m\)\)$`
		durable.Do(ctx, "pay", func(context.Context) error { _ = who; return nil }, durable.AtMostOnce())
	}
	for who := range owed { // want `durable.Do follows the order`
		helpers.Pay(ctx, who)
	}
	for name := range ctx.Labels() { // want `durable.Context.Patched follows the order`
		ctx.Patched(name)
	}
	for who := range owed { // want `durable.Context.CancelRun follows the order`
		ctx.CancelRun(who, "")
	}
	for who := range owed { // want `durable.Context.SetLabels follows the order`
		ctx.SetLabels(map[string]string{who: "owes"})
	}
	for who := range owed { // want `FindChild follows the order`
		durable.Workflow[int, int]{}.FindChild(ctx, who)
	}
	for _, future := range map[string]*durable.Future[int]{} { // want `Cancel follows the order`
		future.Cancel(ctx)
	}
	for who, n := range owed { // want `SendFrom follows the order`
		durable.Signal[int]{}.SendFrom(ctx, who, n)
	}
	pay := func(who string) { helpers.Pay(ctx, who) }
	for who := range maps.Keys(owed) { // want `order of a map`
		pay(who)
	}
	for who := range maps.All(owed) { // want `order of a map`
		pay(who)
	}
	for who := range helpers.Entries(owed) { // want `order of a map`
		pay(who)
	}
	for _, who := range helpers.Keys(owed) { // want `order of a map`
		pay(who)
	}
	shared.Range(func(who, _ any) bool { pay(who.(string)); return true }) // want `order of a map`
}

func callEach(ctx durable.Context, tasks map[string]func(durable.Context)) {
	for _, task := range tasks { // want `task follows the order`
		task(ctx)
	}
}

func collected(ctx durable.Context, owed map[string]int) {
	var people []string
	for who := range owed {
		people = append(people, who)
	}
	_ = slices.Sorted(slices.Values(people))
	for _, who := range people { // want `order of a map`
		helpers.Pay(ctx, who)
	}
	for i := 0; i < len(people); i++ { // want `order of a map`
		helpers.Pay(ctx, people[i])
	}
	for i := range len(people) { // want `order of a map`
		helpers.Pay(ctx, people[i])
	}
	helpers.PayAll(ctx, people[1:]) // want `durable.Do follows the order`
	slices.Sort(people)
	helpers.PayAll(ctx, people)

	filled, next := make([]string, len(owed)), 0
	for who := range owed {
		filled[next] = who
		next++
	}
	durable.Stream[string]{}.Append(ctx, filled...) // want `durable.Stream.Append follows the order`

	amounts := slices.Collect(maps.Values(owed))
	durable.Map(ctx, "pay", amounts, 2, func(durable.Context, int) (int, error) { return 0, nil }) // want `durable.Map follows the order`
}
