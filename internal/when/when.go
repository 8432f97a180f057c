// Package when reads times as people type them: RFC 3339, a date, a month, now or -7d.
// Text without an offset is on the wall clock of the zone that the caller gives.
package when

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kalends/kalends/internal/bucket"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
)

var (
	// A "+" that a URL did not escape arrives as a space.
	stampPattern    = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[-+ ]\d\d(?::?\d\d)?)?$`)
	relativePattern = regexp.MustCompile(`^(?:NOW)?([-+])(\d{1,6})(S|M|H|D|W|MO|Y)$`)
)

// Parse reads one time.
func Parse(text string, zone *time.Location, now chrono.Time) (chrono.Time, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	if upper == "NOW" {
		return now, nil
	}
	if match := relativePattern.FindStringSubmatch(upper); match != nil {
		n, _ := strconv.Atoi(match[1] + match[2]) // the pattern admits six digits
		if t := shift(now.In(zone), n, match[3]); t.Year() >= 1 && t.Year() <= 9999 {
			return chrono.Of(t), nil
		}
	}
	if match := stampPattern.FindStringSubmatch(upper); match != nil {
		if t, err := stamp(match[1]+"T"+match[2], match[3], match[4], zone); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01", "2006"} {
		if date, err := time.Parse(layout, upper); err == nil {
			return firstShown(date, zone), nil
		}
	}
	return 0, fault.Invalid.Errorf("%.80q is not a time. Write it as 2024-03-31T08:00:00Z, 2024-03-31, 2024-03, now or -7d", text)
}

// Span reads the two ends of a half-open range. An empty end is no bound.
func Span(from, to string, zone *time.Location, now chrono.Time) (span chrono.Span, err error) {
	span = chrono.Always
	if from != "" {
		if span.From, err = Parse(from, zone, now); err != nil {
			return span, fault.Invalid.Errorf("from: %w", err)
		}
	}
	if to != "" {
		if span.To, err = Parse(to, zone, now); err != nil {
			return span, fault.Invalid.Errorf("to: %w", err)
		}
	}
	if span.Empty() {
		return span, fault.Invalid.Errorf("from (%s) is not before to (%s), so the range is empty. The end is exclusive: give a later one",
			span.From.Format(zone), span.To.Format(zone))
	}
	return span, nil
}

// shift moves by hours and less on the stopwatch, and by days and more on the calendar.
func shift(t time.Time, n int, unit string) time.Time {
	switch unit {
	case "S":
		return t.Add(time.Duration(n) * time.Second)
	case "M":
		return t.Add(time.Duration(n) * time.Minute)
	case "H":
		return t.Add(time.Duration(n) * time.Hour)
	case "D":
		return t.AddDate(0, 0, n)
	case "W":
		return t.AddDate(0, 0, 7*n)
	case "Y":
		n *= 12
	}
	moved := t.AddDate(0, n, 0)
	if moved.Day() != t.Day() { // the month is too short: stay on its last day
		moved = moved.AddDate(0, 0, -moved.Day())
	}
	return moved
}

func stamp(minute, second, offset string, zone *time.Location) (chrono.Time, error) {
	if second == "" {
		second = ":00"
	}
	if offset == "" {
		wall, err := time.Parse(time.RFC3339, minute+second+"Z")
		return firstShown(wall, zone), err
	}
	if offset != "Z" {
		digits := (strings.ReplaceAll(offset[1:], ":", "") + "00")[:4]
		offset = strings.Replace(offset[:1], " ", "+", 1) + digits[:2] + ":" + digits[2:]
	}
	t, err := time.Parse(time.RFC3339, minute+second+offset)
	return chrono.Of(t), err
}

// firstShown returns the first instant at which a zone's clock shows wall, or jumps over it.
// That is where a day bucket with the same time of day starts, so the two always agree.
func firstShown(wall time.Time, zone *time.Location) chrono.Time {
	year, month, day := wall.Date()
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	days := bucket.Grid{Size: bucket.Size{Unit: bucket.Day}, Offset: wall.Sub(midnight), Zone: zone}
	return days.Floor(chrono.Of(time.Date(year, month, day, wall.Hour()+12, wall.Minute(), 0, 0, zone)))
}
