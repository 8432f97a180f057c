package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kalends/kalends/examples"
	"github.com/kalends/kalends/internal/core/phrase"
)

func examplesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "examples",
		Short:   "Write the files that the guides use into ./examples",
		Long:    "Write the files that the README and the guides use into ./examples. A file that is there already stays as it is.",
		Example: "  kalends examples",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			written, err := writeExamples("examples")
			if err == nil {
				say(cmd, "Wrote %s into examples.", phrase.Count(written, "new file"))
			}
			return err
		},
	}
}

func writeExamples(dir string) (written int, err error) {
	err = fs.WalkDir(examples.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err != nil {
			return err
		} else if entry.IsDir() {
			return os.MkdirAll(path, 0o755)
		} else if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		content, err := examples.Files.ReadFile(name)
		if err != nil {
			return err
		}
		written++
		return os.WriteFile(path, content, 0o644)
	})
	return written, err
}
