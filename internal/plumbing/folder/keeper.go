package folder

import (
	"context"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
)

// CheckKeeper returns a fault.Conflict in a copy of a database that has used folders. The copy lists the same
// files as its original, which would lose the rows that the copy takes out of them.
func CheckKeeper(ctx context.Context, q *db.Queries) error {
	id, err := q.GetInstallationID(ctx)
	if err != nil {
		return err
	}
	if keeps, err := q.KeepsFolders(ctx, id); err != nil || keeps {
		return err
	}
	return fault.Conflict.Errorf("this database is a copy, and its original may still use the same folders, so no file there is changed. " +
		"If the original is out of use, or the folders here are copies too, run `kalends repair folders`")
}

// Adopt makes a database the keeper of the folders that it names.
func Adopt(ctx context.Context, q *db.Queries) error {
	id, err := q.GetInstallationID(ctx)
	if err != nil {
		return err
	}
	return q.AdoptFolders(ctx, id)
}
