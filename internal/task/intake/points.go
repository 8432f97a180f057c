package intake

import (
	"context"
	"errors"
	"fmt"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/budget"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/ingest/influx"
	"github.com/kalends/kalends/internal/format/ingest/points"
	"github.com/kalends/kalends/internal/format/ingest/prometheus"
	"github.com/kalends/kalends/internal/service/archive"
	"github.com/kalends/kalends/internal/service/catalog"
)

// ErrPartialWrite starts the error of a request of which some values were stored and others refused.
// InfluxDB's clients look for these words, and do not send the request again.
var ErrPartialWrite = errors.New("partial write")

// Points stores what the write protocols send, and creates the archives and columns that they name.
type Points struct {
	catalog        *catalog.Catalog
	store          *archive.Store
	clock          chrono.Clock
	lines, samples *protocol
}

// NewPoints returns the use case.
func NewPoints(catalog *catalog.Catalog, store *archive.Store, clock chrono.Clock) *Points {
	p := &Points{catalog: catalog, store: store, clock: clock}
	p.lines, p.samples = p.newProtocol(aggregate.Counters{}), p.newProtocol(aggregate.Every(aggregate.Resetting))
	return p
}

// WriteLines stores InfluxDB line protocol.
func (p *Points) WriteLines(ctx context.Context, body []byte, precision string) error {
	unit, err := influx.ParsePrecision(precision)
	if err != nil {
		return err
	}
	now := p.clock()
	_, err = p.lines.write(ctx, &request{held: cap(body), parse: func(set *points.Set) error { return influx.Parse(set, body, unit, now) }})
	return err
}

// WriteSamples stores the body of a Prometheus remote write, and counts the samples that it stored.
func (p *Points) WriteSamples(ctx context.Context, kind prometheus.Message, body []byte) (int64, error) {
	message, err := prometheus.Decompress(body, budget.Of(ctx))
	if err != nil {
		return 0, err
	}
	return p.samples.write(ctx, &request{held: cap(body) + len(message), parse: func(set *points.Set) error { return prometheus.Parse(set, kind, message) }})
}

// request is a body that holds so many bytes, and what became of its values.
type request struct {
	held  int
	parse func(*points.Set) error
	points.Tally
	// stored is set once its rows are.
	stored bool
}

// write stores a request, and counts the rows that it stored.
func (p *protocol) write(ctx context.Context, r *request) (int64, error) {
	if err := p.tryTogether(ctx, r); err != nil {
		return 0, outcome(err, "Nothing was written.")
	}
	var (
		expired int64
		err     error
	)
	if !r.stored {
		expired, err = p.storeAll(ctx, func(rows int64) error { return budget.Of(ctx).Grow(int64(r.held) + rows) }, r)
	}
	switch {
	case errors.Is(err, fault.NotFound): // deleted just now, and created again by the next try
		return 0, fault.Overloaded.Errorf("%w", err)
	case err != nil:
		return 0, outcome(err, "Nothing was written.")
	case r.Refused > 0:
		err = fault.Invalid.Errorf("%w: %w; dropped=%d", ErrPartialWrite, r.Reason, r.Refused+expired)
	case expired > 0:
		err = fault.Invalid.Errorf("%w: points beyond retention policy, where only an archive with cold_storage can be reopened, by `kalends archive restore`; dropped=%d", ErrPartialWrite, expired)
	}
	return r.Taken - expired, err
}

// storeAll stores some requests in one commit, and counts the rows that it left out as expired.
func (p *protocol) storeAll(ctx context.Context, claim budget.Claim, requests ...*request) (expired int64, err error) {
	writes, err := p.prepare(ctx, claim, requests)
	if errors.Is(err, errStale) {
		writes, err = p.prepare(ctx, claim, requests)
	}
	if err != nil {
		return 0, err
	}
	written, err := p.store.Write(ctx, archive.Options{SkipExpired: true, KeyLabels: true}, writes...)
	return written.Expired, err
}

var errStale = fault.Overloaded.Errorf("an archive's definition changed while the request was read. Send it again")

// prepare parses requests against the definitions, and creates what is missing.
func (p *protocol) prepare(ctx context.Context, claim budget.Claim, requests []*request) ([]archive.Write, error) {
	snapshot, err := p.catalog.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	set := points.NewSet(p.rules(snapshot, claim))
	for _, r := range requests {
		if err := r.parse(set); err != nil {
			return nil, err
		}
		r.Tally, set.Tally = set.Tally, points.Tally{}
	}
	p.notice(len(set.Tables), requests[0])
	frames, err := set.Frames()
	if err != nil {
		return nil, err
	}
	writes := make([]archive.Write, 0, len(frames))
	var missing []catalog.Wanted
	for i, f := range frames {
		if f == nil {
			continue
		}
		a := set.Tables[i].Archive
		if writes = append(writes, archive.Write{Archive: a, Rows: f}); !hasColumns(a, fieldsOf(f)) || a.Origin == schema.Earlier {
			missing = append(missing, catalog.Wanted{Name: a.Name, Columns: fieldsOf(f), Counters: p.counters, Sent: true})
		}
	}
	if len(missing) > 0 {
		err = p.create(ctx, missing, writes)
	}
	return writes, err
}

func (p *Points) rules(snapshot *schema.Snapshot, claim budget.Claim) points.Rules {
	now := p.clock()
	return points.Rules{
		Archive: func(name string) *schema.Archive {
			if a := snapshot.ByName(name); a != nil {
				return a
			}
			return newArchive(name)
		},
		CheckTime: func(a *schema.Archive, t chrono.Time) error { return archive.CheckTime(a, t, now) },
		MaxKey:    archive.MaxEntity,
		Claim:     claim,
	}
}

// create makes archives and columns in one schema write, and points the writes at them.
func (p *Points) create(ctx context.Context, missing []catalog.Wanted, writes []archive.Write) error {
	snapshot, err := p.catalog.Ensure(ctx, missing...)
	if err != nil {
		return fmt.Errorf("creating archives and columns: %w", err)
	}
	for i := range writes {
		w := &writes[i]
		if w.Archive = snapshot.ByName(w.Archive.Name); w.Archive == nil || !hasColumns(w.Archive, fieldsOf(w.Rows)) {
			return errStale
		}
	}
	return nil
}

func fieldsOf(f *frame.Frame) []frame.Field {
	fields := make([]frame.Field, len(f.Columns))
	for i := range fields {
		fields[i] = f.Columns[i].Field
	}
	return fields
}
