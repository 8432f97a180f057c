package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/phrase"
)

func historyCommand() *cobra.Command {
	const example = "  kalends history replay data/datapoints/dp-log-*.jsonl.gz"
	cmd := &cobra.Command{Use: "history", Short: "Work with entity history", Example: example}
	cmd.AddCommand(&cobra.Command{
		Use:   "replay FILE...",
		Short: "Load archived datapoints into the master records",
		Long: `Load files that archivation wrote, or that DP³ did, into the master records. The raw log does not change.
A file with a bad line loads nothing. Datapoints that the records hold already are left out, so it is safe to repeat.`,
		Example: example,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			for _, path := range paths {
				if err := replay(cmd, path); err != nil {
					return err
				}
			}
			return nil
		},
	})
	return cmd
}

func replay(cmd *cobra.Command, path string) error {
	file, size, err := openInput(cmd, path)
	if err != nil {
		return err
	}
	defer file.Close()
	in := api.ReplayInput{Name: filepath.Base(inputName(path)), Upload: api.Upload{Content: file, Size: size, ContentType: "application/octet-stream"}}
	replayed, err := api.ReplayRoute.Call(cmd.Context(), client(), in)
	if err != nil {
		return err
	}
	say(cmd, "%s: loaded %s, and left out %d that the records hold already.", in.Name, phrase.Count(replayed.Loaded, "datapoint"), replayed.Held)
	if replayed.Unknown > 0 {
		note(cmd, "Warning: %s had %s that the configuration does not know. The first: %s", in.Name, phrase.Count(replayed.Unknown, "datapoint"), replayed.FirstUnknown)
	}
	return nil
}
