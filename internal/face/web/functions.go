package web

import (
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/service/history/datatype"
)

// functions are what templates may call. None returns markup, so all that users typed is escaped.
func functions(clock chrono.Clock) template.FuncMap {
	return template.FuncMap{
		"asset":   assetPath,
		"segment": url.PathEscape,
		"comma":   humanize.Comma,
		"int64":   func(n int) int64 { return int64(n) },
		"count":   phrase.Count[int],
		"count64": phrase.Count[int64],
		"bytes":   phrase.Bytes,
		"moment":  phrase.Moment,
		"wall":    func(t time.Time) string { return phrase.Moment(&t) },
		"reading": humanize.Commaf,
		"roughly": phrase.Roughly,
		"utc":     func(t chrono.Time) *time.Time { return new(t.UTC().Truncate(time.Second)) },
		"ago":     func(t *time.Time) string { return ago(clock().UTC().Sub(*t)) },
		"add":     func(a, b int) int { return a + b },
		"value":   datatype.Text,
		"capital": capital,
		"prose":   prose,
	}
}

// ago spells how far a time lies behind now, or ahead of it, in one unit.
func ago(age time.Duration) string {
	const year = 365 * chrono.Day
	distance, _, _ := strings.Cut(phrase.Roughly(age.Abs()), " ")
	if age.Abs() >= 2*year {
		distance = phrase.Count(int(age.Abs()/year), "year")
	}
	switch {
	case age.Abs() < 5*time.Second:
		return "just now"
	case age < 0:
		return "in " + distance
	default:
		return distance + " ago"
	}
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// passage is a part of a message.
type passage struct {
	Text string
	Code bool
}

// prose cuts a message at its `commands`.
func prose(message string) []passage {
	parts := strings.Split(message, "`")
	if len(parts)%2 == 0 {
		return []passage{{Text: message}}
	}
	passages := make([]passage, len(parts))
	for i, part := range parts {
		passages[i] = passage{part, i%2 == 1}
	}
	return passages
}
