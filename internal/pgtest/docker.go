package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

// containerLifetime ends a container whose tests were killed before they could remove it.
const containerLifetime = 30 * time.Minute

func findDocker(ctx context.Context) (*dockertest.Pool, bool) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	pool, err := dockertest.NewPool("")
	return pool, err == nil && pool.Client.PingWithContext(ctx) == nil
}

func startContainer(ctx context.Context, pool *dockertest.Pool) (string, error) {
	password := rand.Text()
	options := &dockertest.RunOptions{
		Repository:   "postgres",
		Tag:          "17-alpine",
		Env:          []string{"POSTGRES_PASSWORD=" + password},
		PortBindings: map[docker.Port][]docker.PortBinding{"5432/tcp": {{HostIP: "127.0.0.1"}}},
	}
	for name, value := range sharedSettings {
		options.Cmd = append(options.Cmd, "-c", name+"="+value)
	}
	container, err := pool.RunWithOptions(options, func(host *docker.HostConfig) { host.AutoRemove = true })
	if err != nil {
		return "", fmt.Errorf("start PostgreSQL in Docker: %w", err)
	}
	stopShared = container.Close
	if err := container.Expire(uint(containerLifetime.Seconds())); err != nil {
		return "", err
	}
	url := fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/postgres?sslmode=disable", password, container.GetPort("5432/tcp"))
	return url, pool.Retry(func() error { return execute(ctx, url, "SELECT 1") })
}
