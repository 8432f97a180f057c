// Package admission bounds the requests in progress, so that overload is a quick 503
// which senders retry, and not a server that runs out of memory.
package admission

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/fault"
)

const (
	largeBody           = 1 << 20
	largeCompressedBody = largeBody / 8
	largeUnpacked       = 2 * largeBody
	// There is one slot for large writes to this many for small ones.
	largeShare = 16
)

// Limit passes on as many requests as it has slots, and refuses one that has waited for longer than patience.
// Reads, small writes and large writes have slots of their own, so a flood of one sort leaves the others working.
func Limit(slots int64, patience time.Duration, next http.Handler) http.Handler {
	reads, small, large := make(queue, slots), make(queue, slots), make(queue, max(1, slots/largeShare))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q := small
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			q = reads
		} else if isLarge(r) {
			q = large
		}
		q.serve(w, r, patience, func() {
			if q == small && unpacksLarge(r) {
				large.serve(w, r, patience, func() { next.ServeHTTP(w, r) })
			} else {
				next.ServeHTTP(w, r)
			}
		})
	})
}

func isLarge(r *http.Request) bool {
	return r.ContentLength < 0 || r.ContentLength > largeBody ||
		r.ContentLength > largeCompressedBody && r.Header.Get("Content-Encoding") != ""
}

// unpacksLarge looks into a small body, which may be gzip or Parquet of a thousand times its size.
// The handler can still read all of it, and meets any error again.
func unpacksLarge(r *http.Request) bool {
	var seen bytes.Buffer
	body := r.Body
	defer func() { r.Body = replayed{io.MultiReader(&seen, body), body} }()
	_, _ = io.CopyN(&seen, body, 4)
	if !bytes.HasPrefix(seen.Bytes(), []byte("\x1f\x8b")) {
		return seen.String() == "PAR1"
	}
	_, _ = seen.ReadFrom(body)
	plain, err := gzip.NewReader(bytes.NewReader(seen.Bytes()))
	if err == nil {
		_, err = io.CopyN(io.Discard, plain, largeUnpacked)
	}
	return err == nil
}

type replayed struct {
	io.Reader
	io.Closer
}

// queue holds an element for each request in progress.
type queue chan struct{}

func (q queue) serve(w http.ResponseWriter, r *http.Request, patience time.Duration, work func()) {
	select {
	case q <- struct{}{}:
		defer func() { <-q }()
		work()
		return
	case <-time.After(patience):
	case <-r.Context().Done():
	}
	api.ProblemOf(fault.Overloaded.Errorf("the server is busy, and did nothing with this request. Send it again in a moment")).Write(w)
}
