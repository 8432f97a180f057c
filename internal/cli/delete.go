package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/ops"
	"github.com/kalends/kalends/internal/phrase"
)

func deleteCommand() *cobra.Command {
	var erasure ops.Erasure
	cmd := &cobra.Command{
		Use:   "delete ARCHIVE",
		Short: "Delete rows by range and entity",
		Long: `Delete an archive's rows by range and entity. A missing bound is no bound.
Its rollups follow, and a bucket with nothing left loses its row.`,
		Example:           "  kalends delete meters --from 2024-03-30 --to 2024-03-31 --dry-run\n  kalends delete meters --entity farmhouse --yes",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeNames(ops.Archive),
		RunE:              func(cmd *cobra.Command, args []string) error { return erase(cmd, args[0], erasure) },
	}
	rangeFlags(cmd, &erasure.Range)
	cmd.Flags().StringArrayVar(&erasure.Entities, "entity", nil, "only this `entity`; repeatable")
	cmd.Flags().BoolVar(&erasure.DryRun, "dry-run", false, "count the rows and delete nothing")
	yesFlag(cmd)
	jsonFlag(cmd)
	return cmd
}

func erase(cmd *cobra.Command, name string, erasure ops.Erasure) error {
	send := func(dryRun bool) (ops.Erased, error) {
		return api.EraseRoute.Call(cmd.Context(), client(), api.EraseInput{
			Named: api.Named{Name: name}, Body: ops.Erasure{Range: erasure.Range, Entities: erasure.Entities, DryRun: dryRun},
		})
	}
	if yes, _ := cmd.Flags().GetBool("yes"); !yes && !erasure.DryRun {
		preview, err := send(true)
		if err != nil {
			return err
		}
		if err := confirm(cmd, "delete "+describeErased(name, erasure, preview)); err != nil {
			return err
		}
	}
	erased, err := send(erasure.DryRun)
	if err != nil {
		return err
	}
	return show(cmd, erased, func(w io.Writer, erased ops.Erased) {
		if erasure.DryRun {
			fmt.Fprintf(w, "Would delete %s. This was a dry run.\n", describeErased(name, erasure, erased))
		} else {
			fmt.Fprintf(w, "Deleted %s.\n", describeErased(name, erasure, erased))
		}
	})
}

func describeErased(name string, erasure ops.Erasure, erased ops.Erased) string {
	text := phrase.Count(erased.Rows, "row") + " of " + name
	if len(erasure.Entities) > 0 {
		text += " for " + quoted(erasure.Entities, ", ")
	}
	if erased.From != nil {
		text += " from " + phrase.Moment(erased.From)
	}
	if erased.To != nil {
		text += " before " + phrase.Moment(erased.To)
	}
	return text
}
