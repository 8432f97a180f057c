package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

// browser is a tab of Chromium on a tenant's pages. An exception in a script, or a breach
// of the Content-Security-Policy, fails the test.
type browser struct {
	t   testing.TB
	ctx context.Context
	url string
}

func (k *tenant) browser() *browser {
	k.t.Helper()
	// chromedp itself turns the sandbox off for root, and for nobody else.
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(k.t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Program(k.t, "chromium")), chromedp.WindowSize(1280, 1400), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy") {
				k.t.Errorf("the browser's console: %s", message)
			}
		}
	})
	k.t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
	})
	return &browser{k.t, ctx, k.url}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testkit.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, actions...))
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + path))
}

// refresh has the page fetch itself now, as it does on coming into view.
func (b *browser) refresh() {
	b.t.Helper()
	b.run(`document.dispatchEvent(new Event("visibilitychange")), true`)
}

// holdReads keeps back the page's requests that change nothing, as a slow server would, until they are released.
func (b *browser) holdReads() (release func()) {
	b.t.Helper()
	b.run(`(send => {
		const held = new Promise(release => window.releaseReads = release);
		window.fetch = (url, options) => options?.method === "POST" ? send(url, options) : held.then(() => send(url, options));
		return true;
	})(fetch)`)
	return func() { b.run("releaseReads(), true") }
}

// awaitValue waits until a script gives what a test wants. It may throw until then.
func awaitValue[T any](b *browser, script string, wanted func(T) bool) T {
	b.t.Helper()
	for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(50 * time.Millisecond) {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
		if err == nil && wanted(value) {
			return value
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("gave up on %s\nIt gives %v, %v. The page says:\n%s", script, value, err, text)
		}
	}
}

// awaitText waits until an element holds some text, or a field has it as its value.
func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	script := fmt.Sprintf(`(e => e.matches("input") ? e.value : e.textContent)(document.querySelector(%q))`, selector)
	awaitValue(b, script, func(shown string) bool { return strings.Contains(shown, text) })
}

// awaitShown is awaitText for an element that must also be visible.
func (b *browser) awaitShown(selector, text string) {
	b.t.Helper()
	b.run(fmt.Sprintf(`(e => e.checkVisibility() && e.textContent.includes(%q))(document.querySelector(%q))`, text, selector))
}

// text waits for an element, and returns what it says.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return awaitValue(b, fmt.Sprintf("document.querySelector(%q).textContent", selector), func(string) bool { return true })
}

// awaitCount waits until a selector matches n elements.
func (b *browser) awaitCount(selector string, n int) {
	b.t.Helper()
	awaitValue(b, fmt.Sprintf("document.querySelectorAll(%q).length", selector), func(found int) bool { return found == n })
}

// awaitFit waits until the page is no wider than the window, and no field or name on it is cut off.
func (b *browser) awaitFit() {
	b.t.Helper()
	awaitValue(b, `(() => {
		const pen = document.createElement("canvas").getContext("2d");
		const fits = (e) => {
			const style = getComputedStyle(e);
			pen.font = style.font;
			const hint = e.value ? 0 : pen.measureText(e.placeholder ?? "").width + parseFloat(style.paddingLeft) + parseFloat(style.paddingRight);
			return Math.max(hint, e.scrollWidth) <= e.clientWidth;
		};
		return [...document.querySelectorAll("html, .controls input:not([type=hidden]), .chips [name=only], .lane > span")].filter(e => !fits(e)).map(e => e.name || e.nodeName);
	})()`, func(cut []string) bool { return len(cut) == 0 })
}

// spot is a place in the window.
type spot struct{ X, Y float64 }

// find waits for an element that can be pressed and is not covered, and returns its middle.
func (b *browser) find(selector string) spot {
	b.t.Helper()
	return awaitValue(b, fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect(), X = box.x + box.width / 2, Y = box.y + box.height / 2;
		if (e.contains(document.elementFromPoint(X, Y))) return {X, Y};
		e.scrollIntoView({block: "center"});
		return {};
	})(document.querySelector(%q))`, selector+":not(:disabled, [aria-disabled=true], [aria-busy=true])"), func(at spot) bool { return at.X > 0 })
}

func (b *browser) click(selector string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	at := b.find(selector)
	b.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ButtonModifiers(modifiers...)))
}

func (b *browser) doubleClick(selector string) {
	b.t.Helper()
	at := b.find(selector)
	b.do(chromedp.MouseClickXY(at.X, at.Y), chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(2)))
}

const phoneWidth = 375

func (b *browser) becomePhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(phoneWidth, 667, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func (b *browser) tap(selector string) {
	b.t.Helper()
	at := b.find(selector)
	b.do(chromedp.TapXY(at.X, at.Y))
}

func (b *browser) drag(from, to spot) {
	b.t.Helper()
	b.do(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, from.X, from.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, to.X, to.Y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, to.X, to.Y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
	)
}

// press types keys into whatever has the focus.
func (b *browser) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// run runs a script that must give true.
func (b *browser) run(script string) {
	b.t.Helper()
	awaitValue(b, script, func(ok bool) bool { return ok })
}
