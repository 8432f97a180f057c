package chart

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
)

// FuzzAddress holds that whatever stands in a chart's address gives some finite time to draw, or is refused as a wrong call.
func FuzzAddress(f *testing.F) {
	cfg, err := config.Parse([]config.File{{Name: "k.yml", Content: []byte(`
archives: {raw: {columns: {power: number, mode: text}, time_zone: Europe/Vienna}}
rollups: {daily: {source: raw, bucket: day, aggregations: {power: [avg, p95], mode: [time_in(on)]}, computed: {twice: power_avg * 2}}}`)}})
	require.NoError(f, err)
	declarations, err := cfg.Declarations(schema.Resolve(nil))
	require.NoError(f, err)
	var definitions []schema.Definition
	for i, d := range declarations {
		d.ID = int64(i + 1)
		definitions = append(definitions, d.Definition)
	}
	targets, now := schema.Resolve(definitions).All(), chrono.Of(time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC))
	require.Len(f, targets, 2)

	f.Add("2024-03", "2024-03-31 02:30", "", "power", "p95", "week", "site")
	f.Add("", "-2d", "7d", "twice", "", "day", "")
	f.Add("", "", "all", "mode", "time_in(on)", "", "all")
	f.Add("-90m", "", "", "", "", "raw", "")
	f.Fuzz(func(t *testing.T, from, to, last, column, function, bucket, groupBy string) {
		request := Request{Range: chrono.Range{From: from, To: to}, Last: last, Column: column, Function: function, Bucket: bucket, GroupBy: groupBy}
		for _, a := range targets {
			q := question{Request: request, target: a, zone: a.Zone, now: now, extent: chrono.Span{From: now.Add(-999 * chrono.Day), To: now}}
			if err := cmp.Or(q.findColumn(), q.findBucket(), q.findSpan()); err != nil {
				require.ErrorIs(t, err, fault.Invalid)
			} else {
				require.True(t, q.span.From.Finite() && q.span.To.Finite() && !q.span.Empty(), q.span)
			}
		}
	})
}
