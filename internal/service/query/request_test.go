package query_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/service/query"
)

// FuzzRequest holds that the flags of a query are taken, or refused as a wrong call.
func FuzzRequest(f *testing.F) {
	f.Add("site=linz;floor = 2", "building,floor", "day", "p99.9;time_in(on)", "", "1h")
	f.Add("a==b", "all", "", "", "90m", "")
	f.Fuzz(func(t *testing.T, where, groupBy, bucket, agg, silent, maxStep string) {
		list := func(text string) []string { return strings.FieldsFunc(text, func(r rune) bool { return r == ';' }) }
		request := query.Request{Where: list(where), GroupBy: list(groupBy), Bucket: bucket, Agg: list(agg), Silent: silent, Tuning: query.Tuning{MaxStep: maxStep}}
		if err := request.Check(); err != nil {
			require.ErrorIs(t, err, fault.Invalid)
			return
		}
		labels, err := query.ParseLabels(request.Where)
		require.NoError(t, err)
		require.NotContains(t, labels, "")
	})
}
