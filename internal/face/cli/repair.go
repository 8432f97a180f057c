package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/face/api"
)

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "repair", Short: "Complete or mend what was changed by SQL, or restored from a dump", Example: "  kalends repair columns"}
	cmd.AddCommand(repairColumnsCommand(), repairFoldersCommand(), repairMarkersCommand(), repairTablesCommand())
	return cmd
}

func repairColumnsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "columns",
		Short:   "Store the derived columns of rollups that lack them",
		Long:    "Store the derived columns of rollups that lack them, keeping their computed ones. Every process does this when it starts.",
		Example: "  kalends repair columns",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			healed, err := api.RepairColumnsRoute.Call(cmd.Context(), client(), api.None{})
			if err != nil {
				return err
			}
			return show(cmd, healed, func(w io.Writer, healed api.Healed) {
				if len(healed.Rollups) == 0 {
					fmt.Fprintln(w, "Every rollup has its columns. Nothing was written.")
				} else {
					fmt.Fprintf(w, "Repaired %s: %s.\n", phrase.Count(len(healed.Rollups), "rollup"), strings.Join(healed.Rollups, ", "))
				}
			})
		},
	}
	jsonFlag(cmd)
	return cmd
}

func repairFoldersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "folders",
		Short: "Let a restored database change the files of cold storage and of datapoints",
		Long: `A copy of a database lists the same files as its original, so it leaves them alone until you run this.
Run it only if the original is out of use, or if the copy sees copies of the folders.`,
		Example: "  kalends repair folders",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := api.RepairFoldersRoute.Call(cmd.Context(), client(), api.None{})
			if err == nil {
				say(cmd, "The folders are this database's.")
			}
			return err
		},
	}
}

func repairTablesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tables",
		Short:   "Make the rollups' SQL tables equal their stored buckets again",
		Long:    "Go through the table of each rollup with sql: table, and write again whatever differs from its stored buckets. It computes nothing.",
		Example: "  kalends repair tables",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			repaired, err := api.RepairTablesRoute.Call(cmd.Context(), client(), api.None{})
			if err == nil {
				say(cmd, "Went through %s.", phrase.Count(len(repaired.Rollups), "table"))
			}
			return err
		},
	}
}
