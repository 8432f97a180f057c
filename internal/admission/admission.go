// Package admission bounds the requests in progress, so that overload is a quick 503
// which senders retry, and not a server that runs out of memory.
package admission

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kalends/kalends/internal/api"
)

const (
	// A request takes one slot, and one more for each bytesPerSlot of its body, up to heaviest in all.
	bytesPerSlot = 1 << 20
	heaviest     = 8
)

// Limit passes on as many requests as fit in slots, and refuses one that has waited for longer than patience.
// Reads and writes have that many slots each, so a flood of writes leaves the pages working.
func Limit(slots int64, patience time.Duration, next http.Handler) http.Handler {
	reads, writes := semaphore.NewWeighted(slots), semaphore.NewWeighted(slots)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		free, weight := writes, min(slots, weigh(r))
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			free = reads
		}
		if !free.TryAcquire(weight) && !await(r.Context(), free, weight, patience) {
			api.NewProblem(http.StatusServiceUnavailable, "the server is busy, and did nothing with this request. Send it again in a moment").Write(w)
			return
		}
		defer free.Release(weight)
		next.ServeHTTP(w, r)
	})
}

func weigh(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return heaviest
	}
	return min(heaviest, 1+r.ContentLength/bytesPerSlot)
}

func await(ctx context.Context, free *semaphore.Weighted, weight int64, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return free.Acquire(ctx, weight) == nil
}
