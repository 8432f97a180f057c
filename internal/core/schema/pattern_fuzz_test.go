package schema_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/schema"
)

func FuzzMatches(f *testing.F) {
	f.Add("*_total", "up_total")
	f.Add("a*ab*b", "aabb")
	f.Add("a*a", "a")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			t.Skip("a regular expression cannot say that")
		}
		want := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`).MatchString(name)
		require.Equal(t, want, schema.Matches(pattern, name))
	})
}
