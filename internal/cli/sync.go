package cli

import (
	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/ops"
	"github.com/kalends/kalends/internal/phrase"
)

func syncCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sync [ROLLUP...]",
		Short: "Start due work now, and wait until rollups are current",
		Long: `Start due work now, and wait until the rollups, and those that they read, have taken in
everything that was written before. Without a name it waits for all active rollups.
It exits with 1 if one of them fails, or is in the state failed.`,
		Example: "  kalends sync\n  kalends sync meters_monthly",
		RunE: func(cmd *cobra.Command, names []string) error {
			const steps = 1000
			bar := newBar(cmd, "syncing", steps)
			var last ops.SyncProgress
			for progress, err := range api.SyncRoute.Follow(cmd.Context(), client(), api.SyncInput{Rollups: names}) {
				if err != nil {
					_ = bar.Clear() // a bar that cannot be drawn changes no result
					return err
				}
				if last = progress; progress.Working != "" {
					bar.Describe(progress.Working)
				}
				_ = bar.Set(int(progress.Done * steps))
			}
			_ = bar.Finish()
			if last.Rollups == 0 {
				note(cmd, "There is no active rollup. `kalends apply` defines some.")
			} else {
				note(cmd, "%s current.", phrase.Count(last.Current, "rollup"))
			}
			return nil
		},
	}
}
