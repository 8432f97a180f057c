package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/catalog/catalogtest"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/schema"
	"github.com/kalends/kalends/internal/testkit"
)

const meters = `
	time_zone: Europe/Vienna
	archives:
	  meters:
	    model: energy
	    columns: {power: number, energy: number, mode: text}
	rollups:
	  meters_15m:
	    source: meters
	    bucket: 15m
	    aggregations:
	      power: [avg, min, max, twavg, p95]
	      energy: [increase]
	      mode: [time_in(heating)]
	    computed:
	      spread: power_max - power_min
	  meters_daily: {source: meters_15m, bucket: day}
`

func TestApplyTwiceChangesNothing(t *testing.T) {
	c := catalogtest.New(t, testkit.Database(t), chrono.Now, meters)
	require.Equal(t, schema.Active, catalogtest.Archive(t, c, "meters_daily").Rollup.State)
	require.Equal(t, chrono.Always, catalogtest.Archive(t, c, "meters_daily").Rollup.Sources[0].Span)
	require.Empty(t, catalogtest.Apply(t, c, meters).Changes)
}
