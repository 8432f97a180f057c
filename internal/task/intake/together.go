package intake

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/budget"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/plumbing/convoy"
)

// Prometheus spreads a scrape over its shards, so each request has a row or two for each of thousands of archives. Most of the
// work is then by the archive, from parsing to compaction. So such requests wait for each other, and are read into one set.
const (
	// A write is scattered if it has manyArchives, and each request fewRows for each.
	manyArchives, fewRows = 32, 64
	// smallRequest is the most bytes of a request that is read with others, and perByte the memory that it claims for each.
	smallRequest, perByte = 2 << 20, 12
)

// protocol is the requests of one protocol.
type protocol struct {
	*Points
	// counters are those of the archives that it creates.
	counters aggregate.Counters
	// scattered is set if the last write was.
	scattered atomic.Bool
	waiting   *convoy.Convoy[*request]
}

func (p *Points) newProtocol(counters aggregate.Counters) *protocol {
	own := &protocol{Points: p, counters: counters}
	own.waiting = &convoy.Convoy[*request]{Work: own.storeTogether, TurnBytes: 24 << 20, Patience: time.Second, All: true}
	return own
}

func (p *protocol) notice(archives int, r *request) {
	p.scattered.Store(archives >= manyArchives && r.Taken < int64(fewRows*archives))
}

// tryTogether has a request stored with others, if the writes are scattered.
func (p *protocol) tryTogether(ctx context.Context, r *request) error {
	if !p.scattered.Load() || r.held > smallRequest {
		return nil
	}
	if err := budget.Of(ctx).Grow(int64(r.held * perByte)); err != nil {
		return err
	}
	return p.waiting.Join(ctx, r, r.held)
}

// storeTogether leaves each request to be written alone if anything goes wrong, as only that tells whose fault it was.
func (p *protocol) storeTogether(ctx context.Context, requests []*request) {
	claimed := int64(1 << 20)
	for _, r := range requests {
		claimed += int64(r.held * perByte)
	}
	expired, err := p.storeAll(ctx, func(bytes int64) error {
		if bytes > claimed {
			return fault.Overloaded
		}
		return nil
	}, requests...)
	for _, r := range requests {
		r.stored = err == nil && expired == 0
	}
}
