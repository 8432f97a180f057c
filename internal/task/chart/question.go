package chart

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kalends/kalends/internal/core/aggregate"
	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

const (
	rawBucket = "raw"
	allTime   = "all"
	// newestBuckets is how many of a rollup's buckets are drawn when no range is asked for.
	newestBuckets = 400
)

// question is a Request that has been checked against its target.
type question struct {
	Request
	target *schema.Archive
	// column is one of the raw rows or, if computed is set, one that the target computes.
	column   frame.Field
	computed bool
	// function and size are zero where the request leaves them open.
	function aggregate.Function
	size     bucket.Size
	zone     *time.Location
	// extent is the time of the target's rows, and span the time to draw. Both are finite.
	extent, span chrono.Span
	now          chrono.Time
}

func (c *Charts) understand(ctx context.Context, a *schema.Archive, request Request) (q question, err error) {
	q = question{Request: request, target: a, zone: a.Zone, now: c.clock()}
	if request.TimeZone != "" {
		if q.zone, err = bucket.LoadZone(request.TimeZone); err != nil {
			return q, err
		}
	}
	if err := cmp.Or(q.findColumn(), q.findBucket()); err != nil {
		return q, err
	}
	holders := append(a.Roots(), a)
	if a.Rollup == nil && a.Retention > 0 {
		holders = append(holders, a.Levels()...)
	}
	if q.extent, err = c.queries.Extent(ctx, slices.Compact(holders)); err != nil {
		return q, err
	} else if q.extent.Empty() {
		q.extent = chrono.Span{From: q.now.Add(-chrono.Day), To: q.now}
	}
	return q, q.findSpan()
}

// columnsOf lists what can be drawn of a level: the columns of its raw rows, and then the numbers that it computes.
func columnsOf(a *schema.Archive) (inputs, computed []frame.Field) {
	if a.Rollup == nil {
		return a.Columns, nil
	}
	for _, column := range a.Rollup.Computed {
		if column.Type != frame.Text {
			computed = append(computed, column.Field)
		}
	}
	return slices.DeleteFunc(slices.Clone(a.Rollup.Plan.Inputs), func(f frame.Field) bool { return len(functionsOf(a, f)) == 0 }), computed
}

func (q *question) findColumn() (err error) {
	a := q.target
	inputs, computed := columnsOf(a)
	all := slices.Concat(inputs, computed)
	if len(all) == 0 {
		return fault.Invalid.Errorf("%s %q has no numbers to draw", a.Kind(), a.Name)
	}
	at := slices.IndexFunc(all, func(f frame.Field) bool { return f.Name == q.Column || q.Column == "" && f.Type != frame.Text })
	if q.Column == "" && a.Table != nil { // a table's first number is usually its key
		if read := slices.IndexFunc(all, func(f frame.Field) bool { return f.Type != frame.Text && rolledUp(a, f) }); read >= 0 {
			at = read
		}
	}
	if at < 0 && q.Column != "" {
		return fault.Invalid.Errorf("%s %q has no column %.80q to draw. Choose another", a.Kind(), a.Name, q.Column)
	}
	if q.column, q.computed = all[max(at, 0)], at >= len(inputs); q.Function == "" {
		return nil
	}
	if q.function, err = aggregate.ParseFunction(q.Function); err == nil && (q.computed || !gives(a, q.column, q.function)) {
		return fault.Invalid.Errorf("%s %q cannot draw the %s of %q. Choose another function", a.Kind(), a.Name, q.function, q.column.Name)
	} else if err == nil && !q.groupable(q.function) {
		return fault.Invalid.Errorf("%s belongs to one entity, so it cannot be combined across a group. Choose another function", q.function)
	}
	return err
}

func rolledUp(a *schema.Archive, column frame.Field) bool {
	return slices.ContainsFunc(a.Dependents, func(reader *schema.Archive) bool { return len(kept(reader, column)) > 0 })
}

func (q *question) findBucket() (err error) {
	switch q.Bucket {
	case "":
	case rawBucket:
		if !q.mayBeRaw() {
			return fault.Invalid.Errorf("only an archive's numbers can be drawn as raw rows, with no function and no group. Choose a bucket")
		}
	default:
		if q.size, err = bucket.ParseSize(q.Bucket); err == nil && q.computed && q.size != q.target.Rollup.Grid.Size {
			return fault.Invalid.Errorf("%q is computed for buckets of %s, and for no other", q.column.Name, q.target.Rollup.Grid.Size)
		}
	}
	return err
}

func (q question) mayBeRaw() bool {
	return q.target.Rollup == nil && q.column.Type != frame.Text && q.Function == "" && q.GroupBy == ""
}

// findSpan reads the range in the question's zone. An end that is not given is that of the rows.
func (q *question) findSpan() (err error) {
	if q.span, err = q.Resolve(q.zone, q.now); err != nil {
		return err
	}
	if !q.span.To.Finite() {
		if q.span.To = q.extent.To; q.span.Empty() {
			q.span.To = max(q.now, q.span.From.Add(chrono.Day))
		}
	}
	switch {
	case q.From != "":
	case q.Last != "" && q.Last != allTime:
		length, err := chrono.ParseDuration(q.Last)
		if err != nil || length <= 0 {
			return fault.Invalid.Errorf("%.40q is not a length of time. Write 7d, or all", q.Last)
		}
		q.span.From = q.span.To.Add(-length)
	case q.span.To <= q.extent.From:
		q.span.From = q.span.To.Add(-chrono.Day)
	case q.Last == "" && q.Bucket == "" && q.target.Rollup != nil:
		grid := q.target.Rollup.Grid
		q.span.From = max(q.extent.From, grid.Ceil(q.span.To)-newestBuckets*chrono.Time(grid.Size.Length().Microseconds()))
	default:
		q.span.From = q.extent.From
	}
	return nil
}
