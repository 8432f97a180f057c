package cli

import (
	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/ops"
)

func archiveCommand() *cobra.Command {
	return kindCommand(ops.Archive, "List, show, delete and restore archives")
}
