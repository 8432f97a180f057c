package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
)

// Replacement is every commit but a write: it puts new rows, or none, in the place of all that an archive has
// in a region, and records what that means.
type Replacement struct {
	Archive *schema.Archive
	Region  frame.Region
	// Rows may be nil. They are in order of position, or with Unsorted oldest first, like those of a write.
	Rows     frame.Stream
	Unsorted bool
	// Mend drops a damaged segment that reaches into Region, instead of failing, and has the rest of it computed again.
	Mend bool
	// Expiring records no changes, as the archive's readers are to keep what they have. Basis must name them all.
	Expiring bool
	// Basis is what the work has read. If that no longer stands, the error is ErrOvertaken. With none, it is a delete.
	Basis []Seen
	// Hold keeps others from committing to the archives of Basis meanwhile.
	Hold bool

	// Missing takes the place of Was, which is what the work has read of it.
	Was, Missing Missing
	Horizons     Horizons
	// Changed is what the archive's readers have to take in beside the rows, and Redo the buckets that it has to itself.
	Changed, Redo frame.Region
	// Progress is that of a computation. It is read once Rows has ended.
	Progress *Progress
	// File is the cold file that has the rows of Region.
	File *db.KalendsColdFile
	// Retired has, by their ids, the entities that cold files no longer count for. It too is read once Rows has ended.
	Retired map[int64][]string
	// Also stores something else with the commit.
	Also func(*db.Queries) error
}

// Seen is an archive as of a commit. With Times, no later one may have replaced any of them.
// Without, none may have changed its horizons or its missing time.
type Seen struct {
	ID, Commit int64
	Times      chrono.Set
}

// Check gives ErrOvertaken if what was seen no longer stands. The caller holds the archive's row.
func (s Seen) Check(ctx context.Context, q *db.Queries) error {
	overtaken, err := q.ListOvertaken(ctx, db.ListOvertakenParams{Ids: []int64{s.ID}, Commits: []int64{s.Commit}, Spans: []string{s.Times.String()}, Kept: replacementsKept})
	if len(overtaken) > 0 {
		return ErrOvertaken
	}
	return err
}

// ErrOvertaken means that something committed which may make a result older than what is stored.
var ErrOvertaken = fault.Overloaded.Errorf("other work on the same buckets kept committing first")

// Again repeats work that was overtaken. Each try has less to do, as the others have done it.
func Again(work func() error) (err error) {
	for range 8 {
		if err = work(); !errors.Is(err, ErrOvertaken) {
			break
		}
	}
	return err
}

// Replace carries out a replacement in one transaction, which starts once the rows are read.
func (s *Store) Replace(ctx context.Context, r Replacement) (Written, error) {
	outcome := s.ReplaceAll(ctx, r)[0]
	return outcome.Written, outcome.Err
}

// Outcome is what became of a replacement.
type Outcome struct {
	Written
	// Commit is the number of its commit.
	Commit int64
	Err    error
}

// replacing is a replacement on its way.
type replacing struct {
	Replacement
	draft   *draft
	removed removal
	head    Head
	// differing is where the missing time changes, and missing how.
	differing frame.Region
	missing   db.ChangeMissingParams
	// err is set for a failure that is this one's alone.
	err error
}

// errSomeFailed rolls back a transaction, so that the others can go on without those that have an error.
var errSomeFailed = errors.New("a replacement has failed")

// ReplaceAll is Replace for different archives at once. They read their rows side by side and share a transaction, and each can fail alone.
func (s *Store) ReplaceAll(ctx context.Context, replacements ...Replacement) []Outcome {
	all := make([]*replacing, len(replacements))
	for i, r := range replacements {
		all[i] = &replacing{Replacement: r}
	}
	sideBySide(all, func(r *replacing) { r.draft, r.err = s.draftOf(ctx, r.Replacement) })
	err := errSomeFailed
	for errors.Is(err, errSomeFailed) {
		err = s.commitAll(ctx, slices.DeleteFunc(slices.Clone(all), failed))
	}
	outcomes := make([]Outcome, len(all))
	for i, r := range all {
		outcomes[i] = Outcome{r.draft.Written, r.head.LastCommit, cmp.Or(r.err, err)}
		s.discard(ctx, r.draft)
	}
	return outcomes
}

func failed(r *replacing) bool { return r.err != nil }

func sideBySide(all []*replacing, work func(*replacing)) {
	var working sync.WaitGroup
	for i, r := range all {
		if i == len(all)-1 {
			work(r)
		} else {
			working.Go(func() { work(r) })
		}
	}
	working.Wait()
}

func (s *Store) draftOf(ctx context.Context, r Replacement) (*draft, error) {
	if r.Rows == nil {
		return &draft{archive: r.Archive}, nil
	}
	d, err := s.newDraft(ctx, r.Archive, r.Rows, drafting{sorted: !r.Unsorted})
	if err != nil || !r.Unsorted || d.upload == nil {
		return d, err
	}
	defer s.discard(ctx, d) // a rollup's segments must share no row
	return s.newDraft(ctx, r.Archive, s.scanStaged(d, frame.RegionOf(nil, d.Span)).stream(ctx), drafting{sorted: true})
}
