package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
)

// addExamples makes seeds of the files of some examples.
func addExamples(f *testing.F, names ...string) {
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join("../../../examples", name, "kalends.yml"))
		require.NoError(f, err)
		f.Add(string(text))
	}
}

func FuzzParse(f *testing.F) {
	const patterns = `archives: {a: {columns: {t_1: number, t_2: integer, s: text}, counters: {t_1: {kind: net, max_rate: 5/h, wraps_at: 99}, "*": meter}}}
rollups: {r: {source: a, bucket: year, offset: 3mo5d, sql: table, aggregations: {"t_*": [avg, increase], "*": [last]}}}`
	_, err := declare(patterns)
	require.NoError(f, err)
	f.Add(patterns)
	f.Add(clean)
	f.Add("x-a: &a {bucket: 1h, source: b}\nrollups: {a: {<<: *a, computed: {x: 1 + 2}}, b: {bucket: 1m, sources: [{name: a, to: 2024}]}}")
	addExamples(f, "community", "usage")
	f.Fuzz(func(t *testing.T, text string) {
		definitions, err := declare(text)
		if err != nil {
			require.True(t, fault.Lasting(err), err)
			return
		}
		var list []schema.Definition
		for _, d := range definitions {
			list = append(list, d)
		}
		snapshot := schema.Resolve(list)
		require.Len(t, list, len(snapshot.All())+len(snapshot.Broken()))
	})
}

// FuzzPolicies holds that a policy reads back from its stored spelling as the same.
func FuzzPolicies(f *testing.F) {
	addExamples(f, "prometheus", "telegraf")
	f.Add(`policies: [{match: [a, "b*"], levels: {1h: 9d, day: forever}, offset: 6h, group_by: all, derive: {d: v * 2}, aggregations: {d: [p50]}, counters: net}]`)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := config.Parse([]config.File{{Name: "k.yml", Content: []byte(text)}})
		if err != nil {
			require.True(t, fault.Lasting(err), err)
			return
		}
		for _, policy := range cfg.Policies {
			if _, err := policy.Specimen(); err != nil {
				require.True(t, fault.Lasting(err), err)
				continue
			}
			again, err := config.ParsePolicy(policy.String())
			require.NoError(t, err)
			require.Equal(t, policy.Settings(), again.Settings())
		}
	})
}

// FuzzCounters holds the same for the value of --counters.
func FuzzCounters(f *testing.F) {
	for _, seed := range []string{"net", "{kind: meter, max_rate: 12.5/15m}", `{kwh: {kind: resetting, wraps_at: 4294967296}, "*": net}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		counters, err := config.ParseCounters("--counters", text)
		if err != nil {
			require.True(t, fault.Lasting(err), err)
			return
		}
		again, err := config.ParseCounters("--counters", counters.String())
		require.NoError(t, err, counters.String())
		require.Equal(t, counters.String(), again.String())
	})
}
