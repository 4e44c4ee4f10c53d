package orchestration

import (
	"context"
	"errors"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
)

const reservationType = "execution-tree"

// balance is how a tree's reservation stands.
type balance struct {
	Credits float64 `json:"credits"`
	// Charged is spent for good. Held is reserved by sandboxes that still run, and may come back.
	Charged float64 `json:"charged_credits"`
	Held    float64 `json:"held_credits"`
}

func (b balance) left() float64 { return b.Credits - b.Charged - b.Held }

// treeSpent marks, in an error's details, that the whole tree has to stop.
const treeSpent = "treeSpent"

func (b balance) exhausted() *execution.Error {
	return outOfCredits("The tree has no credits left: of %g, %g are charged and %g held.", b.Credits, b.Charged, b.Held).
		With(execution.Data{"budget": execution.PlatformBudget, "limit": "credits", treeSpent: b.Charged >= b.Credits})
}

func outOfCredits(format string, args ...any) *execution.Error {
	return execution.Errorf(execution.BudgetExhausted, format, args...).With(execution.Data{"budget": execution.PlatformBudget, "limit": "credits"})
}

// reserveCredits opens a root's reservation, and refuses a child that joins a tree with nothing left.
func (a *attempt) reserveCredits(ctx context.Context) (catalog.Answer, error) {
	e := a.execution()
	if credits := e.Policy.Budget.Credits; e.IsRoot() && credits != nil {
		opening, cancel := store.WithGrace(ctx) // or release could come before the reservation it is to close
		defer cancel()
		err := a.platform.IAM.OpenReservation(opening, a.person, platform.Reservation{ID: e.ID, Credits: *credits, Resource: e.ID, ResourceType: reservationType})
		if refusal, ok := errors.AsType[*rest.Error](err); ok && refusal.Final() {
			return catalog.Fail(outOfCredits("IAM refused to reserve %g credits: %s", *credits, refusal.Message))
		}
		if err != nil {
			return catalog.Fail(err)
		}
		return catalog.Done(map[string]string{"reservation_uid": e.ID})
	}
	// A later attempt would count its own sandbox against itself.
	if !e.IsRoot() && a.number == 1 {
		tree, err := a.treeBalance(ctx)
		if err != nil {
			return catalog.Fail(err)
		}
		if tree != nil && tree.left() <= 0 {
			return catalog.Fail(tree.exhausted())
		}
	}
	return catalog.Done(nil)
}

// treeBalance returns nil for a tree whose root names no credits.
func (a *attempt) treeBalance(ctx context.Context) (*balance, error) {
	root := a.execution()
	if !root.IsRoot() {
		record, err := a.store.Open(ctx, a.AccountUID, root.RootID)
		if errors.Is(err, store.ErrNotFound) {
			return nil, execution.Errorf(execution.NotFound, "The root of the tree, %s, is not in the store.", root.RootID)
		}
		if err != nil {
			return nil, err
		}
		root = record.Execution()
	}
	if root.Policy.Budget.Credits == nil {
		return nil, nil
	}
	tree := balance{Credits: *root.Policy.Budget.Credits}
	err := a.platform.IAM.Reservation(ctx, a.person, root.ID, &tree)
	if rest.IsNotFound(err) {
		return nil, outOfCredits("The tree's reservation is not open.")
	}
	return &tree, err
}

// spentTree returns the error to record in place of another while the tree's credits are spent, or else nil.
func (a *attempt) spentTree(ctx context.Context) *execution.Error {
	tree, err := a.treeBalance(ctx)
	if err != nil {
		a.call.Log.Warn("the tree's credits could not be read, and are taken not to be spent", "error", err)
		return nil
	}
	if tree == nil || tree.Charged < tree.Credits {
		return nil
	}
	return tree.exhausted()
}
