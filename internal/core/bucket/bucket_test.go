package bucket_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/bucket"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
)

func at(t *testing.T, text string) (instant chrono.Time) {
	t.Helper()
	require.NoError(t, instant.UnmarshalText([]byte(text)))
	return instant
}

func grid(t *testing.T, size, zone string, offset time.Duration) (g bucket.Grid) {
	t.Helper()
	var err error
	g.Size, err = bucket.ParseSize(size)
	require.NoError(t, err)
	g.Zone, err = bucket.LoadZone(zone)
	require.NoError(t, err)
	g.Offset.Time = offset
	return g
}

func TestBucketOf(t *testing.T) {
	for _, c := range []struct {
		why, size, zone   string
		offset            time.Duration
		instant, from, to string
	}{
		{"23 hours", "day", "Europe/Berlin", 0, "2024-03-31T12:00:00Z", "2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z"},
		{"25 hours", "day", "Europe/Berlin", 0, "2024-10-27T12:00:00Z", "2024-10-26T22:00:00Z", "2024-10-27T23:00:00Z"},
		{"a missing midnight", "day", "America/Sao_Paulo", 0, "2017-10-15T03:00:00Z", "2017-10-15T03:00:00Z", "2017-10-16T02:00:00Z"},
		{"a doubled midnight", "day", "America/Havana", 0, "2023-11-05T05:30:00Z", "2023-11-05T04:00:00Z", "2023-11-06T05:00:00Z"},
		{"set back at midnight", "day", "America/Sao_Paulo", 0, "2018-02-18T02:30:00Z", "2018-02-17T02:00:00Z", "2018-02-18T03:00:00Z"},
		{"set back across midnight", "day", "America/St_Johns", 0, "2006-10-29T03:00:00Z", "2006-10-29T02:30:00Z", "2006-10-30T03:30:00Z"},
		{"before a skipped day", "day", "Pacific/Apia", 0, "2011-12-30T09:59:59Z", "2011-12-29T10:00:00Z", "2011-12-30T10:00:00Z"},
		{"after a skipped day", "day", "Pacific/Apia", 0, "2011-12-30T10:00:00Z", "2011-12-30T10:00:00Z", "2011-12-31T10:00:00Z"},
		{"a gas day", "day", "Europe/Vienna", 6 * time.Hour, "2024-03-31T03:59:59Z", "2024-03-30T05:00:00Z", "2024-03-31T04:00:00Z"},
		{"an offset in the gap", "day", "Europe/Vienna", 150 * time.Minute, "2024-03-31T01:00:00Z", "2024-03-31T01:00:00Z", "2024-04-01T00:30:00Z"},
		{"a negative offset", "month", "UTC", -2 * time.Hour, "2024-02-29T23:00:00Z", "2024-02-29T22:00:00Z", "2024-03-31T22:00:00Z"},
		{"weeks start on Monday", "week", "UTC", 0, "2023-01-01T23:00:00Z", "2022-12-26T00:00:00Z", "2023-01-02T00:00:00Z"},
		{"so do fixed ones", "168h", "Asia/Tokyo", 0, "2023-01-01T23:00:00Z", "2022-12-26T00:00:00Z", "2023-01-02T00:00:00Z"},
		{"a quarter", "quarter", "Asia/Kathmandu", 0, "2024-06-30T18:15:00Z", "2024-06-30T18:15:00Z", "2024-09-30T18:15:00Z"},
		{"before 1970", "15m", "UTC", 0, "1969-12-31T23:59:59.999999Z", "1969-12-31T23:45:00Z", "1970-01-01T00:00:00Z"},
		{"local mean time", "year", "America/New_York", 0, "1800-06-01T00:00:00Z", "1800-01-01T04:56:02Z", "1801-01-01T04:56:02Z"},
		{"past the zone's table", "day", "Europe/Berlin", 0, "2200-03-30T12:00:00Z", "2200-03-29T23:00:00Z", "2200-03-30T22:00:00Z"},
		{"the end of a leap year there", "day", "Europe/Berlin", 0, "2040-12-31T12:00:00Z", "2040-12-30T23:00:00Z", "2040-12-31T23:00:00Z"},
	} {
		want := chrono.Span{From: at(t, c.from), To: at(t, c.to)}
		require.Equal(t, want.String(), grid(t, c.size, c.zone, c.offset).Of(at(t, c.instant)).String(), c.why)
	}
}

// Around every change of every awkward zone, buckets must tile time.
func TestBucketsTileTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{
		"America/Sao_Paulo", "America/Havana", "America/St_Johns", "America/Juneau", "Pacific/Apia", "Pacific/Kwajalein", "Asia/Manila",
		"Australia/Lord_Howe", "Antarctica/Troll", "Africa/Casablanca", "Asia/Gaza", "Europe/Dublin", "Europe/Amsterdam",
	} {
		location := grid(t, "day", zone, 0).Zone
		for change := time.Date(1800, 1, 1, 0, 0, 0, 0, location); !change.IsZero() && change.Year() < 2039; _, change = change.ZoneBounds() {
			for _, size := range []string{"day", "week", "month"} {
				g := grid(t, size, zone, []time.Duration{0, 0, 150 * time.Minute, -time.Hour}[random.IntN(4)])
				for _, distance := range []time.Duration{-time.Microsecond, 0, time.Duration(random.Int64N(int64(2*chrono.Day))) - chrono.Day} {
					instant := chrono.Of(change).Add(distance)
					span := g.Of(instant)
					if !span.Contains(instant) || g.Of(span.From) != span || g.Of(span.To-1) != span || g.Of(span.To).From != span.To {
						t.Fatalf("%s: %s is in %s, but its ends are in %s and %s", g, instant, span, g.Of(span.From), g.Of(span.To-1))
					}
				}
			}
		}
	}
}

func TestNesting(t *testing.T) {
	now := at(t, "2025-06-01T00:00:00Z")
	const vienna, gas = "Europe/Vienna", 6 * time.Hour
	for _, c := range []struct {
		coarse, fine bucket.Grid
		proposal     string // empty if they nest
	}{
		{grid(t, "day", vienna, 0), grid(t, "1h", "UTC", 0), ""},
		{grid(t, "year", vienna, 0), grid(t, "quarter", vienna, 0), ""},
		{grid(t, "month", vienna, gas), grid(t, "day", vienna, gas), ""},
		{grid(t, "day", vienna, 0), grid(t, "day", "Europe/Berlin", 0), ""},
		{grid(t, "day", "UTC", 0), grid(t, "24h", "UTC", 0), ""},
		{grid(t, "1h", "UTC", 5*time.Minute), grid(t, "15m", "UTC", 5*time.Minute), ""},
		{grid(t, "day", "Australia/Adelaide", 0), grid(t, "1h", "UTC", 0), "30m"},
		{grid(t, "day", "Asia/Kathmandu", 0), grid(t, "1h", "UTC", 0), "15m"},
		{grid(t, "month", vienna, 0), grid(t, "week", vienna, 0), "day in Europe/Vienna"},
		{grid(t, "month", vienna, gas), grid(t, "day", vienna, 0), "day + 6h in Europe/Vienna"},
		{grid(t, "day", vienna, 0), grid(t, "6h", "UTC", 0), "1h"},
		{grid(t, "day", "America/Caracas", 0), grid(t, "1h", "UTC", 0), "30m"}, // until 2016
		{grid(t, "1h", "UTC", 0), grid(t, "day", "UTC", 0), "1h"},
		{grid(t, "15m", "UTC", 0), grid(t, "10m", "UTC", 0), "5m"},
		{grid(t, "7s", "UTC", 0), grid(t, "2s", "UTC", 0), "1s"},
	} {
		_, straddled := c.coarse.Straddled(c.fine, now)
		require.Equal(t, c.proposal != "", straddled, "%s from %s", c.coarse, c.fine)
		if straddled {
			require.Equal(t, c.proposal, c.coarse.Propose(c.fine.Size, now).String())
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]string{
		"15m": "15m", "60m": "1h", "15 Minutes": "15m", "24h": "24h", "2d": "48h", "1d": "day", "Daily": "day",
		"1w": "week", "1mo": "month", "3 months": "quarter", "1Y": "year", "hour": "1h",
	} {
		size, err := bucket.ParseSize(text)
		require.NoError(t, err, text)
		require.Equal(t, want, size.String(), text)
	}
	for text, want := range map[string]string{
		"": "not a bucket size", "15": "not a bucket size", "2mo": "not a bucket size", "2y": "not a bucket size",
		"1M": "minutes or months", "0s": "out of range", "-1h": "out of range", "500ms": "whole seconds", "9999d": "ten years",
	} {
		_, err := bucket.ParseSize(text)
		require.ErrorIs(t, err, fault.Invalid, text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestZonesThatDifferBetweenMachinesAreRefused(t *testing.T) {
	for _, name := range []string{"Local", "localtime", "Europe/Wien", "../etc/passwd"} {
		_, err := bucket.LoadZone(name)
		require.ErrorIs(t, err, fault.Invalid, name)
	}
}

func FuzzSizeRoundTrips(f *testing.F) {
	for _, seed := range []string{"15m", "24h", "1d", "1h30m", "3660d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := bucket.ParseSize(text)
		if err != nil {
			return
		}
		again, err := bucket.ParseSize(size.String())
		require.NoError(t, err)
		require.Equal(t, size, again)
	})
}

func FuzzOffsetRoundTrips(f *testing.F) {
	for _, seed := range []string{"6h", "-2h", "9mo", "3mo5d", "3 months 1h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var offset, again bucket.Offset
		if offset.UnmarshalText([]byte(text)) != nil || offset == again {
			return
		}
		require.NoError(t, again.UnmarshalText([]byte(offset.String())))
		require.Equal(t, offset, again)
	})
}
