package catchup

import (
	"context"
	"errors"
	"slices"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/service/table"
)

// follow takes in what has happened to the tables that the rollups read. The readers of one that has a problem fail.
func (y *syncing) follow(ctx context.Context) error {
	outcomes := map[*schema.Archive]error{}
	for _, a := range y.backlog.Rollups {
		source, follows := a.Rollup.FollowedSource()
		if !follows {
			continue
		}
		if _, followed := outcomes[source.Archive]; !followed {
			outcomes[source.Archive] = y.store.Follow(ctx, source.Archive)
		}
		if err := outcomes[source.Archive]; fault.Lasting(err) {
			y.failed[a] = err
		} else if err != nil {
			return err
		}
	}
	return nil
}

// requireFollowed fails the readers of a table that has got a problem meanwhile. Their changes then wait, and no longer count as due.
func (y *syncing) requireFollowed(ctx context.Context) error {
	for _, a := range y.backlog.Rollups {
		source, follows := a.Rollup.FollowedSource()
		if !follows || y.failed[a] != nil {
			continue
		}
		state, err := y.store.Tables().State(ctx, source.Archive)
		if err != nil {
			return err
		} else if state.Problem != "" {
			y.failed[a] = &table.UnfitError{Archive: source.Archive.Name, Cause: errors.New(state.Problem)}
		}
	}
	return nil
}

// tend brings the tables and floors of the current rollups up to date.
func (y *syncing) tend(ctx context.Context) (err error) {
	current := slices.DeleteFunc(slices.Clone(y.backlog.Rollups), y.blocked)
	for more := true; more && err == nil; {
		more, err = y.rollups.Tend(ctx, current)
	}
	return err
}
