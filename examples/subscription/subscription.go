package main

import (
	"context"
	"errors"
	"time"

	"github.com/datalayer/datalayer-durable/durable"
)

// Subscribe bills one customer, whose name is its uid, until they leave or their card fails for good.
var Subscribe = durable.Workflow[Subscription, Subscription]{Name: "Subscribe", Queue: "billing"}

// ChangePlan asks for another plan. An upgrade is charged and begins at once, and a downgrade at the next renewal.
var ChangePlan = durable.Update[Plan, Change]{Name: "change plan"}

// Current is what an account page shows.
var Current = durable.State[Subscription]{Name: "current"}

// The refusals of a ChangePlan. It can also get ErrDeclined.
var (
	ErrNoSuchPlan = &durable.Error{Code: "NO_SUCH_PLAN"}
	ErrSamePlan   = &durable.Error{Code: "SAME_PLAN", Message: "that plan is already chosen"}
)

// Plan names what a customer pays for.
type Plan string

// The plans. A change to None ends the subscription when its paid time does.
const (
	None  Plan = "none"
	Basic Plan = "basic"
	Pro   Plan = "pro"
)

const (
	day    = 24 * time.Hour
	period = 30 * day
)

// prices are in cents for a period.
var prices = map[Plan]int{None: 0, Basic: 10_00, Pro: 40_00}

// Subscription is all that one round of the run hands to the next. Start one with only Next set.
type Subscription struct {
	// Plan is what is paid for until PaidUntil, and Next what is renewed then.
	Plan, Next Plan
	PaidUntil  time.Time
}

// Change is the answer to a ChangePlan.
type Change struct {
	From    time.Time
	Charged int
}

// Billing has what the workflow's steps need.
type Billing struct{ bank *Bank }

// Handler declares the update, so that a misspelt name or a wrong type is refused before it is stored.
func (b *Billing) Handler() durable.Handler { return Subscribe.Handle(b.subscribe, ChangePlan) }

func (b *Billing) subscribe(ctx durable.Context, s Subscription) (Subscription, error) {
	if s.PaidUntil.IsZero() {
		if prices[s.Next] == 0 {
			return s, ErrNoSuchPlan.Withf("there is no plan %q to subscribe to", s.Next)
		}
		s.PaidUntil = ctx.StartedAt()
		var err error
		if s, err = b.renew(ctx, s); err != nil {
			return s, err
		}
	}
	// A short history keeps each replay quick, however many years pass.
	for ctx.HistoryLength() < 100 {
		if err := Current.Set(ctx, s); err != nil {
			return s, err
		}
		var call durable.Call[Plan, Change]
		winner, err := durable.Race(ctx, "renewal or change", durable.At(s.PaidUntil), ChangePlan.Into(&call))
		switch {
		case err != nil:
			return s, err
		case winner == 1:
			s, err = b.answer(ctx, s, call)
		case s.Next == None:
			return s, nil
		default:
			s, err = b.renew(ctx, s)
		}
		if err != nil {
			return s, err
		}
	}
	return s, Subscribe.ContinueAsNew(s)
}

// renew tries the card once a day, four times. Changes wait meanwhile.
func (b *Billing) renew(ctx durable.Context, s Subscription) (Subscription, error) {
	err := durable.Do(ctx, "renew", func(ctx context.Context) error {
		return b.bank.Charge(durable.StepKey(ctx), prices[s.Next])
	}, durable.Retry(durable.RetryPolicy{Attempts: 4, Delay: day, MaxDelay: day}))
	return Subscription{Plan: s.Next, Next: s.Next, PaidUntil: s.PaidUntil.Add(period)}, err
}

// answer checks a change against the subscription as it stands. The run takes one at a time, so no lock is needed.
func (b *Billing) answer(ctx durable.Context, s Subscription, call durable.Call[Plan, Change]) (Subscription, error) {
	plan := call.Request
	price, known := prices[plan]
	switch {
	case !known:
		return s, call.Refuse(ctx, ErrNoSuchPlan.Withf("there is no plan %q", plan))
	case plan == s.Next:
		return s, call.Refuse(ctx, ErrSamePlan)
	case price <= prices[s.Plan]:
		s.Next = plan
		return s, call.Reply(ctx, Change{From: s.PaidUntil})
	}
	now := ctx.Now()
	daysLeft := max(0, s.PaidUntil.Sub(now).Round(day)/day)
	cents := (price - prices[s.Plan]) * int(daysLeft) / int(period/day)
	err := durable.Do(ctx, "upgrade", func(ctx context.Context) error { return b.bank.Charge(durable.StepKey(ctx), cents) })
	if errors.Is(err, ErrDeclined) {
		return s, call.Refuse(ctx, err)
	} else if err != nil {
		return s, err
	}
	s.Plan, s.Next = plan, plan
	return s, call.Reply(ctx, Change{From: now, Charged: cents})
}
