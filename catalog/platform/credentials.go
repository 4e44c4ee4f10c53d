package platform

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
)

// Actor is whom a run acts for. It holds no secret, so it can be stored.
type Actor struct {
	RunUID   string `json:"run_uid"`
	UserUID  string `json:"user_uid,omitempty"`
	GrantUID string `json:"grant_uid,omitempty"`
}

// Credentials mints tokens on demand and keeps them in memory only, so a run that moves to another worker mints again.
type Credentials struct {
	iam     IAM
	log     *slog.Logger
	minting singleflight.Group
	warned  sync.Once

	mu   sync.Mutex
	held map[Actor]heldToken
}

type heldToken struct {
	token rest.Secret
	drop  *time.Timer
}

func newCredentials(iam IAM, log *slog.Logger) *Credentials {
	return &Credentials{iam: iam, log: log, held: map[Actor]heldToken{}}
}

// Token is the actor's task grant exchanged, else a temporary key for the person, with at least a fifth of its life
// left. With no person, or no IAM, it is empty, and calls go with the service's own key.
func (c *Credentials) Token(ctx context.Context, actor Actor) (rest.Secret, error) {
	if actor.UserUID == "" && actor.GrantUID == "" {
		return "", nil
	}
	if !c.iam.Usable() {
		c.warned.Do(func() {
			c.log.Warn("DATALAYER_IAM_URL or DATALAYER_IAM_API_KEY is not set, so runs act with this service's keys and not as their person")
		})
		return "", nil
	}
	if token := c.lookup(actor); token != "" {
		return token, nil
	}
	minted := c.minting.DoChan(actor.RunUID+"\x00"+actor.UserUID+"\x00"+actor.GrantUID, func() (any, error) {
		// Others may be waiting on this call, so only the call timeout ends it.
		return c.mint(context.WithoutCancel(ctx), actor)
	})
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case result := <-minted:
		token, _ := result.Val.(rest.Secret)
		return token, result.Err
	}
}

// Forget drops the tokens of the actor and of its person, when its run ends.
func (c *Credentials) Forget(actor Actor) {
	c.drop(actor, c.lookup(actor))
	actor.GrantUID = ""
	c.drop(actor, c.lookup(actor))
}

func (c *Credentials) auth(actor Actor) rest.Auth {
	return func(ctx context.Context, rejected rest.Secret) (rest.Secret, error) {
		c.drop(actor, rejected)
		return c.Token(ctx, actor)
	}
}

func (c *Credentials) mint(ctx context.Context, actor Actor) (rest.Secret, error) {
	if token := c.lookup(actor); token != "" {
		return token, nil
	}
	var token Token
	var err error
	if actor.GrantUID != "" {
		token, err = c.iam.ExchangeGrant(ctx, actor.GrantUID, time.Now().Add(temporaryKeyLife))
	} else {
		token, err = c.iam.TemporaryKey(ctx, actor.UserUID)
	}
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[actor] = heldToken{token.Secret, time.AfterFunc(token.Life*4/5, func() { c.drop(actor, token.Secret) })}
	return token.Secret, nil
}

func (c *Credentials) lookup(actor Actor) rest.Secret {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[actor].token
}

// drop forgets token, unless a newer one has replaced it.
func (c *Credentials) drop(actor Actor, token rest.Secret) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.held[actor]; ok && held.token == token {
		held.drop.Stop()
		delete(c.held, actor)
	}
}
