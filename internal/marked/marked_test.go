package marked_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/marked"
)

func TestOnlyAClaimedDirectoryPasses(t *testing.T) {
	root := t.TempDir()
	require.ErrorIs(t, marked.Check(root), fault.Conflict, "an empty mount point")

	dir := filepath.Join(root, "cold", "meters")
	require.NoError(t, marked.Claim(dir))
	require.NoError(t, marked.Claim(dir))
	require.NoError(t, marked.Check(dir))

	require.NoError(t, os.Remove(filepath.Join(dir, marked.File)))
	require.ErrorContains(t, marked.Check(dir), "deletes nothing")
}

func TestClaimNamesADirectoryThatCannotBeMade(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	err := marked.Claim(filepath.Join(file, "cold"))
	require.ErrorIs(t, err, fault.Invalid)
	require.ErrorContains(t, err, file)
}
