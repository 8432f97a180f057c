package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/ops"
	"github.com/kalends/kalends/internal/phrase"
)

func archiveCommand() *cobra.Command {
	return kindCommand(ops.Archive, "List, show, delete and restore archives", restoreCommand())
}

func restoreCommand() *cobra.Command {
	var times ops.Range
	cmd := namedCommand(ops.Archive, "restore", "Bring expired rows back from cold storage", "--from 2024-01 --to 2024-02", func(cmd *cobra.Command, name api.Named) error {
		restored, err := api.RestoreRoute.Call(cmd.Context(), client(), api.RestoreInput{Named: name, Range: times})
		if err != nil {
			return err
		}
		err = show(cmd, restored, func(w io.Writer, restored ops.Restored) {
			if restored.Rows == 0 {
				fmt.Fprintf(w, "Restored no rows: cold storage has none in that range that %s lacks.\n", name.Name)
				return
			}
			fmt.Fprintf(w, "Restored %s of %s from %s.\n", phrase.Count(restored.Rows, "row"), name.Name, phrase.Count(len(restored.Files), "file"))
		})
		if len(restored.Rollups) > 0 {
			note(cmd, "That time of %s came back too, so that the rollups above can follow a correction.", strings.Join(restored.Rollups, ", "))
		}
		if restored.SealedBy != "" {
			note(cmd, "Some writes before %s are still refused: the rollup %s has expired there with no cold_storage, so those that read it could not follow. "+
				"Give it one, or a longer retention, to keep later time open to corrections.", phrase.Moment(restored.SealedUntil), restored.SealedBy)
		} else if restored.SealedUntil != nil {
			note(cmd, "Some writes before %s are still refused, since they depend on rows that are not back. Restore a wider range.", phrase.Moment(restored.SealedUntil))
		}
		if restored.Rows > 0 && restored.Retention != "" {
			note(cmd, "The next retention run expires rows older than %s again. To keep them, apply a longer retention.", restored.Retention)
		}
		return err
	})
	cmd.Long = `Bring the expired rows of an archive or rollup back from its cold_storage, so that they can be read and corrected.
The range is widened to whole buckets of the rollups that read it. A missing bound is no bound.`
	rangeFlags(cmd, &times)
	jsonFlag(cmd)
	return cmd
}
