// Package ops drives the console in a real browser.
package ops

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/datalayer/datalayer-durable/internal/pgtest"
	standin "github.com/datalayer/datalayer-durable/test/platform"
	"github.com/datalayer/datalayer-durable/test/rig"
)

func TestMain(m *testing.M) {
	defer func() { closeBrowser(); removeBinary() }()
	defer standin.Stop()
	pgtest.Main(m)
}

var closeBrowser = func() {}

var chromium = sync.OnceValue(func() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
})

// browser is shared: each test has a window of its own in it.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium()), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// No name but loopback's resolves, so that the browser reaches only the test's servers.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	closeBrowser = func() {
		_ = chromedp.Cancel(ctx)
		stop()
	}
	return ctx, chromedp.Do(ctx)
})

// tab is a page in the browser. A script's exception, or anything that its content policy blocks, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	t.Helper()
	if chromium() == "" {
		const advice = "chromium is not on PATH; get it with: apt-get install chromium"
		if strings.EqualFold(os.Getenv("CI"), "true") {
			t.Fatal(advice)
		}
		t.Skip(advice)
	}
	shared, err := browser()
	require.NoError(t, err)
	ctx, stop := chromedp.NewContext(shared, chromedp.WithNewWindow(true))
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))

	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the page reported: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		stop()
		listening.Wait()
	})
	return tab{t, ctx}
}

func (b tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

// open loads the page anew, which a change of fragment alone would not do.
func (b tab) open(url string) {
	b.t.Helper()
	page, fragment, _ := strings.Cut(url, "#")
	b.do(chromedp.Navigate(page + "?" + rand.Text() + "#" + fragment))
}

// turnTo goes to another page of the console that is open, which is far quicker.
func (b tab) turnTo(address string) {
	b.t.Helper()
	read[string](b, `location.hash = %q`, "#/"+address)
}

func evaluate[T any](b tab, format string, args ...any) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// until waits for the texts of the elements that a selector finds to pass a check.
func (b tab) until(selector string, check func(c *assert.CollectT, texts []string)) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		texts, err := evaluate[[]string](b, `[...document.querySelectorAll(%q)].map((e) => e.textContent)`, selector)
		require.NoError(c, err)
		check(c, texts)
	}, rig.Patience, 50*time.Millisecond, selector)
}

func (b tab) shows(selector string, wanted ...string) {
	b.t.Helper()
	b.until(selector, func(c *assert.CollectT, texts []string) {
		for _, text := range wanted {
			assert.Contains(c, strings.Join(texts, "\n"), text)
		}
	})
}

func (b tab) lists(selector string, wanted ...string) {
	b.t.Helper()
	b.until(selector, func(c *assert.CollectT, texts []string) { assert.Equal(c, append([]string{}, wanted...), texts) })
}

// holds waits until an expression is true.
func (b tab) holds(format string, args ...any) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		holds, err := evaluate[bool](b, "Boolean("+format+")", args...)
		require.NoError(c, err)
		assert.True(c, holds)
	}, rig.Patience, 50*time.Millisecond, fmt.Sprintf(format, args...))
}

// read returns an expression's value now.
func read[T any](b tab, format string, args ...any) T {
	b.t.Helper()
	value, err := evaluate[T](b, format, args...)
	require.NoError(b.t, err)
	return value
}

// act runs a statement on an element e, once there is one that is enabled.
func (b tab) act(selector, statement string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		done, err := evaluate[bool](b, `((e) => Boolean(e && e.ariaDisabled !== "true") && (%s, true))(document.querySelector(%q))`, statement, selector)
		require.NoError(c, err)
		assert.True(c, done)
	}, rig.Patience, 50*time.Millisecond, selector)
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.act(selector, "e.click()")
}

func (b tab) fill(selector, value string) {
	b.t.Helper()
	b.act(selector, fmt.Sprintf(`e.value = %q, e.dispatchEvent(new Event("input")), e.dispatchEvent(new Event("change"))`, value))
}

// refresh has the page read the server now, as it does when its tab is shown again.
func (b tab) refresh() {
	b.t.Helper()
	read[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`)
}

// press types real keys.
func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// tabTo presses Tab until the focus is on an element that a selector finds.
func (b tab) tabTo(selector string) {
	b.t.Helper()
	b.holds(`document.querySelector(%q)`, selector)
	for presses := 0; !read[bool](b, `document.activeElement.matches(%q)`, selector); presses++ {
		require.Less(b.t, presses, 100, "Tab never reaches %s", selector)
		b.press(kb.Tab)
	}
}

// mouseAt returns a function that sends a real event of the mouse to where an element is now.
func (b tab) mouseAt(selector string) func(event input.DispatchMouseEventType, clicks int) {
	b.t.Helper()
	b.holds(`document.querySelector(%q)`, selector)
	at := read[[2]float64](b, `((box) => [box.x + box.width / 2, box.y + box.height / 2])(document.querySelector(%q).getBoundingClientRect())`, selector)
	return func(event input.DispatchMouseEventType, clicks int) {
		b.do(chromedp.MouseEvent(event, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(clicks)))
	}
}

// confirm submits the open dialog, and waits until it has closed.
func (b tab) confirm() {
	b.t.Helper()
	b.click("dialog [type=submit]")
	b.lists("dialog")
}
