package orchestration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/execution"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/store"
	"github.com/datalayer/datalayer-durable/catalog/workflows/orchestration/team"
)

// seat returns the team seat that the execution is bound to, or nil.
func (a *attempt) seat() (*team.Seat, error) {
	agent := a.execution().Agent.ID
	if !team.IsSeat(agent) {
		return nil, nil
	}
	if a.settings.TeamsDir == "" {
		return nil, catalog.MissingSetting(teamsSetting, "running "+agent)
	}
	seat, err := a.teams.Seat(agent)
	if err != nil {
		return nil, execution.Errorf(execution.NotFound, "%s can't be run: in %s, %v.", agent, teamsSetting, err)
	}
	return &seat, nil
}

// members returns the team that this execution places, in groups. There are none unless it is the team's root.
func (a *attempt) members() (team.Team, [][]team.Member, error) {
	seat, err := a.seat()
	if err != nil || seat == nil || seat.Member != nil || !a.execution().IsRoot() {
		return team.Team{}, nil, err
	}
	groups, err := seat.Team.Groups()
	if err != nil {
		return team.Team{}, nil, execution.Errorf(execution.InvalidCommand, "The team can't be run: %v.", err)
	}
	return seat.Team, groups, nil
}

// placement is the state, and then the result, of run_team_members.
type placement struct {
	// Executions holds each placed member's execution id.
	Executions map[string]string `json:"executions"`
	Since      time.Time         `json:"since"`
}

// runTeamMembers delegates a team's members, group after group, and holds no slot while they work.
func (a *attempt) runTeamMembers(ctx context.Context) (catalog.Answer, error) {
	definition, groups, err := a.members()
	if err != nil || len(groups) == 0 {
		return catalog.Answer{}, err
	}
	placed, err := catalog.StateOf[placement](a.call)
	if err != nil {
		return catalog.Fail(err)
	}
	if placed.Executions == nil {
		placed = placement{Executions: map[string]string{}, Since: time.Now()}
	}
	for _, group := range groups {
		working := false
		for _, member := range group {
			if placed.Executions[member.ID] == "" {
				if placed.Executions[member.ID], err = a.place(ctx, definition, member, placed); err != nil {
					return catalog.Fail(err)
				}
				placed.Since = time.Now()
			}
			child, err := a.store.Open(ctx, a.AccountUID, placed.Executions[member.ID])
			if err != nil {
				return catalog.Fail(err)
			}
			e := child.Execution()
			if e.Status.Terminal() && e.Status != execution.Completed {
				return catalog.Fail(memberFailure(member, e))
			}
			working = working || e.Status != execution.Completed
		}
		if working {
			return a.await(placed.Since, placed)
		}
	}
	return stepRunTeam.Done(placed)
}

func memberFailure(member team.Member, e execution.Execution) *execution.Error {
	failure := execution.Errorf(execution.Internal, "%s", strings.TrimSpace("Member "+member.ID+" ended "+string(e.Status)+". "+string(e.StatusMessage))).With(execution.Data{})
	if e.Error != nil {
		failure.Code, failure.Retryable = e.Error.Code, e.Error.Retryable
		maps.Copy(failure.Details, e.Error.Details)
	}
	maps.Copy(failure.Details, execution.Data{"member": member.ID, "executionId": e.ID, "status": e.Status})
	return failure
}

// place delegates a member through ai-agents. Its key and slot make a repeat answer the same execution.
func (a *attempt) place(ctx context.Context, definition team.Team, member team.Member, placed placement) (string, error) {
	root := a.execution()
	needed := slices.DeleteFunc(slices.Clone(definition.Members), func(other team.Member) bool { return !slices.Contains(member.DependsOn, other.ID) })
	earlier, err := a.answers(ctx, needed, placed)
	if err != nil {
		return "", err
	}
	instructions := "The team's objective:\n" + root.Objective.Goal
	for _, block := range []string{string(root.Objective.Instructions), team.Briefing("What the members before you produced:", earlier)} {
		if block != "" {
			instructions += "\n\n" + block
		}
	}
	// The budget is left out: ai-agents gives a child that names no share what its parent has left.
	policy := execution.Data{"deadline": root.Deadline(), "permissions": root.Policy.Permissions, "limits": root.Policy.Limits}
	var receipt struct {
		Execution execution.Execution `json:"execution"`
	}
	err = a.platform.AIAgents.Command(ctx, a.person, platform.ExecutionCommand{
		Verb: "delegate", AccountUID: a.AccountUID, IdempotencyKey: root.ID + ":" + member.ID, Traceparent: string(root.Trace.Traceparent),
		Fields: execution.Data{
			"parentExecutionId": root.ID, "slot": member.ID,
			"agent":     execution.Agent{ID: definition.SeatID(member), Capability: member.Capability(), Protocol: execution.A2A},
			"objective": execution.Objective{Goal: cmp.Or(member.Goal, root.Objective.Goal), Instructions: execution.Text(instructions)},
			"context":   root.Context, "policy": policy, "recovery": root.Recovery, "trace": root.Trace,
		},
	}, &receipt)
	if err != nil {
		return "", controlPlaneRefusal(err)
	}
	// ai-agents stores the execution even when it can't reach this service to start it, and a repeat is harmless.
	child := a.Arguments
	child.ExecutionID = receipt.Execution.ID
	_, err = a.call.Runs.Start(ctx, Name, child.ExecutionID, child)
	return child.ExecutionID, err
}

// controlPlaneRefusal returns the canonical error in ai-agents' refusal, or else err.
func controlPlaneRefusal(err error) error {
	var answer struct {
		Detail *execution.Error `json:"detail"`
	}
	if failed, ok := errors.AsType[*rest.Error](err); ok && failed.Final() && json.Unmarshal(failed.Body, &answer) == nil &&
		answer.Detail != nil && answer.Detail.Code.Known() {
		return answer.Detail
	}
	return err
}

func (a *attempt) answers(ctx context.Context, members []team.Member, placed placement) ([]team.Answer, error) {
	var answers []team.Answer
	for _, member := range members {
		child, err := a.store.Open(ctx, a.AccountUID, placed.Executions[member.ID])
		if errors.Is(err, store.ErrNotFound) {
			return nil, execution.Errorf(execution.NotFound, "Member %s has no execution.", member.ID)
		}
		if err != nil {
			return nil, err
		}
		text, err := child.Answer(ctx)
		if err != nil {
			return nil, err
		}
		answers = append(answers, team.Answer{Member: member, Text: text})
	}
	return answers, nil
}

// briefing is what a supervisor is told beside its objective. It is read afresh for each dispatch, and never stored.
func (a *attempt) briefing(ctx context.Context) (string, error) {
	seat, err := a.seat()
	if err != nil || seat == nil {
		return "", err
	}
	_, groups, err := a.members()
	if err != nil || len(groups) == 0 {
		return seat.Registration().Routing, err
	}
	placed, err := stepRunTeam.Get(a.call)
	if err != nil {
		return "", err
	}
	answers, err := a.answers(ctx, slices.Concat(groups...), placed)
	return team.Briefing("Your team's members are done. Answer from what they produced:", answers), err
}
