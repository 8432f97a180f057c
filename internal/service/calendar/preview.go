package calendar

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/schema"
)

// Selection is what a backfill is asked to do.
type Selection struct {
	Time chrono.Set
	// Force includes what is done.
	Force bool
	// Exact takes Time as it is, for a rollup that needs it: not widened to whole partitions,
	// and with nothing left to another run, whose end the rollup would not wait for.
	Exact bool
}

// Preview is what a backfill would do, in partitions. Asked is the sum of Queued, Done, Live and NotDue.
type Preview struct {
	Rollup   string `json:"rollup"`
	Unit     string `json:"unit"`
	Asked    int    `json:"asked" doc:"Those selected, from the first partition through today's."`
	Queued   int    `json:"queued"`
	Done     int    `json:"done" doc:"Skipped as done or frozen."`
	Live     int    `json:"live" doc:"Skipped as another run covers them."`
	NotDue   int    `json:"not_due"`
	Expired  int    `json:"expired" doc:"Of those queued, the ones with rows that are kept as they are, since their source has expired."`
	Computed int    `json:"computed" doc:"Those queued, and the others that their buckets reach into. The run counts these."`
	// Spans is the time to compute.
	Spans   chrono.Set `json:"-"`
	Sources []Preview  `json:"sources,omitempty" doc:"The source rollups that are backfilled first."`
}

// String says it in a line: "41 days, 3 done and skipped".
func (p Preview) String() string {
	parts := []string{p.queued()}
	if p.Computed > p.Queued {
		parts[0] += " (" + humanize.Comma(int64(p.Computed)) + " in whole buckets)"
	}
	for _, skipped := range []struct {
		count int
		why   string
	}{{p.Expired, "of them kept where the source has expired"}, {p.Done, "done and skipped"}, {p.Live, "in another run"}, {p.NotDue, "not due yet"}} {
		if skipped.count > 0 {
			parts = append(parts, humanize.Comma(int64(skipped.count))+" "+skipped.why)
		}
	}
	if sources := p.sources(); len(sources) > 0 {
		return strings.Join(parts, ", ") + "; first " + strings.Join(sources, ", then ")
	}
	return strings.Join(parts, ", ")
}

func (p Preview) queued() string {
	return humanize.Comma(int64(p.Queued)) + " " + english.PluralWord(p.Queued, p.Unit, "")
}

// sources lists the backfills that come before p's, in their order.
func (p Preview) sources() []string {
	var list []string
	for _, source := range p.Sources {
		list = append(append(list, source.sources()...), source.queued()+" of "+source.Rollup)
	}
	return list
}

// Preview plans a backfill of an active rollup: the due time that the picker shows as open or failed.
func (c *Calendar) Preview(ctx context.Context, a *schema.Archive, s Selection) (Preview, error) {
	p := PipelineOf(a)
	preview := Preview{Rollup: a.Name, Unit: p.Partitions.Kind.Unit()}
	f, err := c.facts(ctx, p)
	if err != nil {
		return preview, err
	}
	if f.first.Finite() {
		if err := c.queue(ctx, &preview, p, f, s); err != nil {
			return preview, err
		}
	}
	if s.Exact {
		preview.Spans = preview.Spans.Union(a.Rollup.Grid.CoverSet(s.Time).Intersect(f.blocking))
	}
	preview.Sources, err = c.previewSources(ctx, a, preview.Spans)
	return preview, err
}

// queue fills in what a selection has to do in a pipeline's partitions.
func (c *Calendar) queue(ctx context.Context, preview *Preview, p Pipeline, f facts, s Selection) error {
	a := p.Rollup
	cells, buckets := p.Partitions.Grid(), a.Rollup.Grid
	asked := s.Time
	// The first bucket may begin before the first partition, and its row bears that time.
	if (s.Force || s.Exact) && !asked.Clip(chrono.Span{From: buckets.Floor(f.first), To: f.first}).Empty() {
		asked = asked.Union(chrono.Set{{From: f.first, To: f.first + 1}})
	}
	asked = asked.Clip(chrono.Span{From: cells.Floor(f.first), To: cells.Of(c.clock()).To})
	if !s.Exact {
		asked = cells.CoverSet(asked)
	}
	asked = asked.Clip(chrono.Since(f.first))

	wanted := asked.Subtract(f.done).Subtract(f.frozen)
	if s.Force {
		wanted = asked.Clip(chrono.Since(buckets.Floor(a.Rollup.FrozenUntil)))
	}
	due := wanted.Clip(chrono.Before(buckets.Floor(f.due)))
	queued := due
	if !s.Force && !s.Exact {
		queued = due.Subtract(f.live)
	}
	count := p.Partitions.Count
	preview.Asked, preview.Queued, preview.Spans = count(asked), count(queued), buckets.CoverSet(queued)
	preview.Done, preview.NotDue, preview.Live = count(asked)-count(wanted), count(wanted)-count(due), count(due)-count(queued)
	preview.Computed = count(preview.Spans)
	expired, err := c.rollups.Final(ctx, a, preview.Spans, s.Force)
	preview.Expired = count(expired.Intersect(queued))
	return err
}

// previewSources plans the backfills of the source rollups that are not done over some time.
func (c *Calendar) previewSources(ctx context.Context, a *schema.Archive, spans chrono.Set) ([]Preview, error) {
	var previews []Preview
	for _, source := range a.Rollup.Sources {
		needed := spans.Clip(source.Span)
		if source.Archive.Rollup == nil || needed.Empty() {
			continue
		}
		preview, err := c.Preview(ctx, source.Archive, Selection{Time: needed, Exact: true})
		if err != nil {
			return nil, err
		}
		if preview.Spans.Empty() {
			continue
		}
		if _, err := c.Active(ctx, source.Archive.Name); err != nil {
			return nil, fmt.Errorf("rollup %q needs this time of its source first, but %w", a.Name, err)
		}
		previews = append(previews, preview)
	}
	return previews, nil
}
