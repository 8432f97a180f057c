// Package query answers reads: it picks what to read, and then filters, aggregates, groups and
// fills the rows as they stream by.
package query

import (
	"context"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/archive"
	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/catalog"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/rollup"
	"github.com/kalends/kalends/internal/schema"
)

// Service runs queries.
type Service struct {
	catalog *catalog.Catalog
	store   *archive.Store
	rollups *rollup.Service
	clock   chrono.Clock
}

// New returns a Service.
func New(catalog *catalog.Catalog, store *archive.Store, rollups *rollup.Service, clock chrono.Clock) *Service {
	return &Service{catalog, store, rollups, clock}
}

// Result is the answer to a Request. Nothing is read until Rows is.
type Result struct {
	// Source is what is read: the archive or rollup named, or the one that Points picked.
	Source *schema.Archive
	Zone   *time.Location
	// Grid is nil for raw rows.
	Grid    *bucket.Grid
	Columns []frame.Field
	// Notes are sentences for the user about choices that were made, and rows that are missing.
	// If Rows ends without a row, it may add one.
	Notes []string
	// Rows come by entity and then time. Each frame has exactly the Columns.
	Rows frame.Stream
}

// Run checks a request and prepares its answer.
func (s *Service) Run(ctx context.Context, req Request) (*Result, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	a, err := s.catalog.Archive(ctx, req.Name)
	if err != nil {
		return nil, err
	}
	result := &Result{Source: a, Zone: a.Zone}
	if req.TimeZone != "" {
		if result.Zone, err = bucket.LoadZone(req.TimeZone); err != nil {
			return nil, err
		}
	}
	span, err := chrono.ParseSpan(req.From, req.To, result.Zone, s.clock())
	if err != nil {
		return nil, err
	}
	if req.Points > 0 {
		if err := s.pick(ctx, req, span, result); err != nil {
			return nil, err
		}
	}
	entities, err := s.entities(ctx, result.Source, req)
	if err != nil {
		return nil, err
	}
	if result.Source.Rollup == nil && req.Bucket == "" {
		err = s.readRaw(ctx, req, entities, span, result)
	} else {
		err = s.readBuckets(ctx, req, entities, span, result)
	}
	if err != nil {
		return nil, err
	}
	if entities != nil && len(entities) == 0 {
		result.Rows = frame.Rows()
		result.notef("No entity matches. `kalends archive show %s` lists some, with their labels.", root(a).Name)
		return result, nil
	}
	lacking, err := s.noteLacking(ctx, entities, span, result)
	if err != nil {
		return nil, err
	}
	expired, err := s.noteExpired(ctx, entities, span, result)
	if !expired && !lacking {
		result.Rows = s.explainEmpty(ctx, req, span, result)
	}
	return result, err
}

// entities returns those that the request selects, in order, or nil for all.
func (s *Service) entities(ctx context.Context, a *schema.Archive, req Request) ([]string, error) {
	named := slices.Compact(slices.Sorted(slices.Values(req.Entities)))
	if len(req.Where) == 0 {
		return named, nil
	}
	where, err := parseLabels(req.Where)
	if err != nil {
		return nil, err
	}
	matching, err := s.store.Match(ctx, a, where)
	if err != nil {
		return nil, err
	}
	selected := []string{}
	for _, entity := range matching {
		if _, found := slices.BinarySearch(named, entity); found || named == nil {
			selected = append(selected, entity)
		}
	}
	slices.Sort(selected)
	return selected, nil
}

func (s *Service) readRaw(ctx context.Context, req Request, entities []string, span chrono.Span, result *Result) (err error) {
	a := result.Source
	if flag := req.needsBuckets(); flag != "" {
		return fault.Invalid.Errorf("%s works on buckets, and archive %q holds raw rows. Add --bucket 1h --agg avg, say, or query one of its rollups", flag, a.Name)
	}
	if result.Columns, err = selectColumns(a, a.Columns, nil, req.Columns); err != nil {
		return err
	}
	rows := s.rollups.Read(ctx, a, frame.RegionOf(entities, span), rollup.ReadOptions{Columns: names(result.Columns)})
	result.Rows = frame.Transform(rows, func(f *frame.Frame) *frame.Frame { return project(f, result.Columns) })
	return nil
}

func (s *Service) readBuckets(ctx context.Context, req Request, entities []string, span chrono.Span, result *Result) error {
	a := result.Source
	v, err := newView(a, req, result.Zone, s.clock())
	if err != nil {
		return err
	}
	result.Grid, result.Columns = &v.grid, v.columns
	whole := chrono.Span{From: v.grid.Ceil(span.From), To: v.grid.Ceil(span.To)}
	if req.Points > 0 {
		whole = v.grid.Cover(span) // the user did not choose these buckets, so none of the range is left out
	} else if whole.From != span.From && (req.Bucket != "" || whole.Empty()) {
		result.notef("Buckets are whole, and listed if they start in the range. For the one that holds --from, give --from %s.",
			v.grid.Floor(span.From).Format(result.Zone))
	}

	var (
		states     frame.Stream
		region     = frame.RegionOf(entities, whole)
		incomplete frame.Region // what is left of these buckets would give wrong results
	)
	if req.Bucket != "" || req.GroupBy != "" || req.Fill != "" {
		if incomplete, err = s.rollups.Incomplete(ctx, a, v.plan, v.grid, region); err != nil {
			return err
		}
	}
	if !incomplete.Empty() {
		result.notef("A bucket that depends on expired rows has no result.")
	}
	if req.Bucket != "" {
		states = s.rollups.Aggregate(ctx, a, v.plan, v.grid, region.Subtract(incomplete))
	} else {
		states = s.rollups.Read(ctx, a, region, rollup.ReadOptions{Stored: req.Stored, Columns: names(v.plan.Stored())})
	}
	if req.GroupBy != "" {
		if incomplete, err = s.groupRegion(ctx, a, req.GroupBy, incomplete); err != nil {
			return err
		}
		if states, err = s.group(ctx, a, v, req.GroupBy, states); err != nil {
			return err
		}
		states, entities = frame.Transform(states, func(f *frame.Frame) *frame.Frame { return f.Exclude(incomplete) }), nil
	}
	result.Rows = frame.Transform(states, v.finish)
	if req.Fill != "" {
		f := filler{how: req.Fill, grid: v.grid, span: whole, columns: v.columns, expected: entities, unknown: s.unknown(a, v.grid, incomplete)}
		result.Rows = f.fill(result.Rows)
	}
	return nil
}
