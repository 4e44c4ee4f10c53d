package features

import (
	"context"

	"github.com/datalayer/datalayer-durable/durable"
)

// carriedScene is the only way by which a step learns where its facts belong. So every scene tests that a value
// follows its work, and that no attempt at a step gets round the interceptor.
var carriedScene = durable.Carried[string]{Name: "scene"}

type sceneKey struct{}

// forbiddenStep names the step that the interceptor refuses.
const forbiddenStep = "forbidden"

var errUnwanted = &durable.Error{Code: "UNWANTED"}

func interceptStep(ctx context.Context, call durable.StepCall, next func(context.Context) error) error {
	if call.Name == forbiddenStep {
		return durable.Refuse(errUnwanted)
	}
	if scene, err := carriedScene.From(ctx); err == nil {
		if !inItsTrace(ctx, scene, call.Run) {
			scene = outOfTrace
		}
		ctx = context.WithValue(ctx, sceneKey{}, scene)
	}
	return next(ctx)
}

// sceneOf returns the scene that the interceptor gave a step, or "".
func sceneOf(ctx context.Context) string {
	scene, _ := ctx.Value(sceneKey{}).(string)
	return scene
}
