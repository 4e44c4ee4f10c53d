package catalog_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/catalog"
	"github.com/datalayer/datalayer-durable/catalog/platform"
	"github.com/datalayer/datalayer-durable/catalog/platform/rest"
	"github.com/datalayer/datalayer-durable/catalog/platform/solr"
	standin "github.com/datalayer/datalayer-durable/test/platform"
)

// realPlatform has only the real Solr.
func realPlatform(t *testing.T) *platform.Platform {
	t.Helper()
	p, err := platform.New(platform.Settings{SolrURL: standin.RealSolr(t).URL, CallTimeout: 60}, nil)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// realSolr is a client that finds the real Solr through ZooKeeper.
func realSolr(t *testing.T) *solr.Client {
	t.Helper()
	p, err := platform.New(platform.Settings{SolrZooKeeper: " " + standin.RealSolr(t).ZooKeeper + "/\n", CallTimeout: 60}, nil)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p.Solr
}

func TestSolrUpdatesAreAtomicAndConditional(t *testing.T) {
	t.Parallel()
	records, ctx, id := realSolr(t).Records("tasks"), t.Context(), "a,b "+rand.Text()
	paris := time.Date(2027, 1, 2, 10, 0, 0, 0, time.FixedZone("", 3600))

	_, err := records.Update(ctx, id, solr.Fields{"status": "working"}, solr.MustExist)
	require.ErrorIs(t, err, solr.ErrConflict)
	first, err := records.Put(ctx, id, solr.Fields{"tool": "run", "error": "old", "created_at": paris}, solr.MustNotExist)
	require.NoError(t, err)
	_, err = records.Put(ctx, id, solr.Fields{"tool": "other"}, solr.MustNotExist)
	require.ErrorIs(t, err, solr.ErrConflict)
	second, err := records.Update(ctx, id, solr.Fields{"status": "completed", "error": nil}, first)
	require.NoError(t, err)
	_, err = records.Update(ctx, id, solr.Fields{"status": "failed"}, first)
	require.ErrorIs(t, err, solr.ErrConflict)
	_, err = records.Update(ctx, id, nil, solr.MustExist)
	require.ErrorContains(t, err, "sets no field")

	docs, err := records.Get(ctx, id, "absent")
	require.NoError(t, err)
	require.Len(t, docs, 1)
	assert.Equal(t, second, docs[0].Version)
	assert.Equal(t, "run", docs[0].String("tool"))
	assert.Equal(t, "completed", docs[0].String("status"))
	assert.Equal(t, "mcp_task", docs[0].String("type"))
	assert.NotContains(t, docs[0].Fields, "error")
	assert.True(t, paris.Equal(solr.Value[time.Time](docs[0], "created_at")))
}

func TestSolrQueriesTreatValuesAsText(t *testing.T) {
	t.Parallel()
	records, ctx, queue := realSolr(t).Records("tasks").Visible(), t.Context(), rand.Text()
	tools := []string{`*`, `a" OR tool_s:"b`, `back\slash\`, `${q}`, `{!func}1`, "é 漢\n"}
	for i, tool := range tools {
		_, err := records.Put(ctx, fmt.Sprint(queue, i, tool), solr.Fields{"queue": queue, "tool": tool}, solr.AnyVersion)
		require.NoError(t, err)
	}
	for i, tool := range tools {
		found, err := records.Find(ctx, solr.Query{Where: solr.Fields{"queue": queue, "tool": tool}})
		require.NoError(t, err)
		require.Len(t, found, 1, tool)
		got, err := records.Get(ctx, fmt.Sprint(queue, i, tool))
		require.NoError(t, err)
		assert.Equal(t, found, got)
	}

	some, err := records.Find(ctx, solr.Query{Where: solr.Fields{"queue": queue, "tool": tools[:3]}, Sort: "tool", Descending: true, Limit: 2})
	require.NoError(t, err)
	require.Len(t, some, 2)
	assert.Equal(t, tools[2], some[0].String("tool"))
	none, err := records.Find(ctx, solr.Query{Where: solr.Fields{"tool": []string{}}})
	require.NoError(t, err)
	assert.Empty(t, none)
}

func TestSolrFindReadsEveryPage(t *testing.T) {
	t.Parallel()
	client, queue := realSolr(t), rand.Text()
	docs := make([]standin.Object, 1100)
	for i := range docs {
		docs[i] = standin.Object{"id": fmt.Sprint(queue, i), "type_s": "mcp_task", "queue_s": queue}
	}
	putRaw(t, client, docs...)
	found, err := client.Records("tasks").Find(t.Context(), solr.Query{Where: solr.Fields{"queue": queue}})
	require.NoError(t, err)
	assert.Len(t, found, len(docs))
}

// putRaw writes tasks under their stored names, as another service would.
func putRaw(t *testing.T, client *solr.Client, docs ...standin.Object) {
	t.Helper()
	require.NoError(t, client.Do(t.Context(), rest.Request{
		Method: http.MethodPost, Path: "/mcp-tasks/update", Query: url.Values{"softCommit": {"true"}}, JSON: docs,
	}, nil))
}

func TestAZooKeeperThatIsAwayIsAnErrorWorthRetrying(t *testing.T) {
	t.Parallel()
	p, err := platform.New(platform.Settings{SolrZooKeeper: fmt.Sprint("127.0.0.1:", standin.FreePort()), CallTimeout: 0.3}, nil)
	require.NoError(t, err)
	_, err = p.Solr.Records("tasks").Get(t.Context(), "any")
	require.ErrorContains(t, err, "ZooKeeper")
	assert.False(t, catalog.IsFinal(err))
}

func TestOneZooKeeperNameThatDoesNotResolveIsPassedOver(t *testing.T) {
	t.Parallel()
	// The name is malformed, so no DNS server is asked.
	p, err := platform.New(platform.Settings{SolrZooKeeper: "no..such," + standin.RealSolr(t).ZooKeeper, CallTimeout: 60}, nil)
	require.NoError(t, err)
	defer p.Close()
	_, err = p.Solr.Records("tasks").Get(t.Context(), "any")
	assert.NoError(t, err)
}

func TestAWriteOnTwoShardsNeverOverwritesAnothersUnseen(t *testing.T) {
	t.Parallel()
	records, ctx := realSolr(t).Records("tasks"), t.Context()
	records.Collection = standin.RealSolr(t).NewCollection(t, "sharded-"+rand.Text(), 2)
	for i := range 16 {
		id := fmt.Sprint("task-", i)
		ours, err := records.Put(ctx, id, solr.Fields{"status": "working"}, solr.MustNotExist)
		require.NoError(t, err)
		_, err = records.Put(ctx, id, solr.Fields{"status": "working"}, solr.MustNotExist)
		require.ErrorIs(t, err, solr.ErrConflict)
		_, err = records.Update(ctx, id, solr.Fields{"status": "cancelled"}, solr.MustExist)
		require.NoError(t, err)
		_, err = records.Update(ctx, id, solr.Fields{"status": "completed"}, ours)
		require.ErrorIs(t, err, solr.ErrConflict, "with the version %d", ours)

		docs, err := records.Get(ctx, id)
		require.NoError(t, err)
		require.Len(t, docs, 1)
		_, err = records.Update(ctx, id, solr.Fields{"tool": "t"}, docs[0].Version)
		require.NoError(t, err)
	}
}
