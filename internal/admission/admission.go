// Package admission bounds the requests in progress, so that overload is a quick 503
// which senders retry, and not a server that runs out of memory.
package admission

import (
	"net/http"
	"time"

	"github.com/kalends/kalends/internal/api"
)

const (
	largeBody           = 1 << 20
	largeCompressedBody = largeBody / 8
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
		if !q.enter(r, patience) {
			api.NewProblem(http.StatusServiceUnavailable, "the server is busy, and did nothing with this request. Send it again in a moment").Write(w)
			return
		}
		defer q.leave()
		next.ServeHTTP(w, r)
	})
}

func isLarge(r *http.Request) bool {
	return r.ContentLength < 0 || r.ContentLength > largeBody ||
		r.ContentLength > largeCompressedBody && r.Header.Get("Content-Encoding") != ""
}

// queue holds an element for each request in progress.
type queue chan struct{}

func (q queue) enter(r *http.Request, patience time.Duration) bool {
	select {
	case q <- struct{}{}:
		return true
	case <-time.After(patience):
		return false
	case <-r.Context().Done():
		return false
	}
}

func (q queue) leave() { <-q }
