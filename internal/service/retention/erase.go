package retention

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/service/archive"
)

// Erasure is entities that are to be removed from some archives, and from all that stems from those.
type Erasure struct {
	// Archives is nil for all.
	Archives []*schema.Archive
	// Entities are in order.
	Entities []string
}

// Holding is what an archive or rollup has of the entities of an erasure.
type Holding struct {
	Name string `json:"name"`
	Rows int64  `json:"rows"`
}

// Survey is what an erasure removes.
type Survey struct {
	Found    []string  `json:"found" doc:"The entities that any archive or rollup has rows, labels or a horizon of."`
	Holdings []Holding `json:"holdings"`
	Files    int       `json:"files" doc:"The files of cold storage that are searched."`
}

// eraseBatch is how many entities go in one transaction, during which their rollups store nothing.
const eraseBatch = 1000

// Survey says what an erasure would remove, or why it is refused.
func (s *Service) Survey(ctx context.Context, e Erasure) (Survey, error) {
	survey := Survey{Found: []string{}, Holdings: []Holding{}}
	families, err := s.families(ctx, e)
	if err != nil {
		return survey, err
	}
	for _, a := range slices.Concat(families...) {
		if a.Group() != nil {
			continue
		}
		found, rows, err := s.find(ctx, a, e.Entities)
		if err != nil {
			return survey, err
		}
		if a.Table != nil && rows > 0 {
			return survey, fault.Conflict.Errorf("the table %s, which %q follows, still has %s of %q. kalends never changes that table, so nothing was erased. Delete the rows there first",
				a.Table, a.Name, phrase.Count(rows, "row"), found[len(found)-1])
		}
		if survey.Found = append(survey.Found, found...); len(found) > 0 {
			survey.Holdings = append(survey.Holdings, Holding{a.Name, rows})
		}
	}
	files, err := s.q.ListColdFilesOfRoots(ctx, e.ids())
	slices.Sort(survey.Found)
	survey.Found, survey.Files = slices.Compact(survey.Found), len(files)
	return survey, err
}

func (e Erasure) ids() []int64 {
	if e.Archives == nil {
		return nil
	}
	return schema.IDs(e.Archives)
}

// find returns those of some entities that an archive has anything of, and counts their rows.
func (s *Service) find(ctx context.Context, a *schema.Archive, entities []string) (found []string, rows int64, err error) {
	if found, err = s.q.ListRecordedEntities(ctx, a.ID, entities); err != nil {
		return nil, 0, err
	}
	err = frame.Drain(frame.Transform(s.store.Gather(ctx, a, frame.RegionOf(entities, chrono.Always), []string{}), func(f *frame.Frame) *frame.Frame {
		found, rows = append(found, f.Entities...), rows+int64(f.Len())
		return f
	}))
	return found, rows, err
}

// families returns the archives of an erasure with the rollups above them, sources first. No rollup is above two families.
func (s *Service) families(ctx context.Context, e Erasure) (families [][]*schema.Archive, err error) {
	snapshot, err := s.catalog.Reload(ctx)
	if err != nil {
		return nil, err
	}
	for name, cause := range snapshot.Broken() {
		return nil, fault.Conflict.Errorf("%w. Nothing was erased, since %q may have the entity too. Apply a definition of it that works, or delete it", cause, name)
	}
	named := func(a *schema.Archive) bool { return e.Archives == nil || slices.Contains(e.ids(), a.ID) }
	family := map[*schema.Archive]int{}
	for _, a := range snapshot.All() {
		if !slices.ContainsFunc(a.Roots(), named) {
			continue
		}
		own := -1
		for _, root := range a.Roots() {
			if at, known := family[root]; known && own < 0 {
				own = at
			} else if known && at != own {
				for _, member := range families[at] {
					family[member] = own
				}
				families[own], families[at] = append(families[own], families[at]...), nil
			} else if !named(root) {
				if found, _, err := s.find(ctx, root, e.Entities); err != nil || len(found) > 0 {
					return nil, cmp.Or(err, fault.Conflict.Errorf("rollup %q also reads the archive %q, which has such an entity too. Nothing was erased. Name both archives", a.Name, root.Name))
				}
			}
		}
		if own < 0 {
			own, families = len(families), append(families, nil)
		}
		family[a], families[own] = own, append(families[own], a)
	}
	return slices.DeleteFunc(families, func(members []*schema.Archive) bool { return members == nil }), nil
}

// Ask stores an erasure, and returns the id by which Erase carries it out.
func (s *Service) Ask(ctx context.Context, e Erasure) (int64, error) {
	return s.q.AskErasure(ctx, e.ids(), e.Entities)
}

// Withdraw forgets an erasure, unless it has begun.
func (s *Service) Withdraw(ctx context.Context, id int64) error {
	return s.q.ForgetErasure(ctx, id, false)
}

// FinishErasures finishes those that have begun.
func (s *Service) FinishErasures(ctx context.Context) error {
	ids, err := s.q.ListBegunErasures(ctx)
	for _, id := range ids {
		if err == nil {
			err = s.Erase(ctx, id, func(int, int) {})
		}
	}
	return err
}

// Erase carries out an erasure, or what is left of it: first in the database, and then in the files. One that is finished is no error.
func (s *Service) Erase(ctx context.Context, id int64, progress Progress) error {
	asked, err := s.q.GetErasure(ctx, id)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	e := Erasure{Entities: asked.Entities}
	for _, id := range asked.ArchiveIds {
		e.Archives = append(e.Archives, &schema.Archive{ID: id})
	}
	files, err := s.reachableFiles(ctx, e)
	if err != nil {
		return err
	}
	done, steps := 0, 0
	err = archive.Again(func() error {
		families, err := s.families(ctx, e)
		if err == nil {
			err = s.q.BeginErasure(ctx, id)
		}
		done, steps = 0, len(families)+len(files)
		for _, family := range families {
			if progress(done, steps); err == nil {
				done, err = done+1, s.eraseFrom(ctx, family, e.Entities)
			}
		}
		if err != nil {
			return err
		}
		return s.forget(ctx, slices.Concat(families...), e.Entities)
	})
	for _, file := range files {
		if progress(done, steps); err == nil {
			done, err = done+1, s.takeOut(ctx, file, slices.Concat(e.Entities, file.Retired))
		}
	}
	if err == nil {
		err = s.q.TrimEarlierErasures(ctx, id) // such as a try whose workflow was lost
	}
	if err != nil {
		return err
	}
	progress(done, steps)
	return s.q.ForgetErasure(ctx, id, true)
}

// reachableFiles lists the cold files of an erasure. It fails if it cannot see the directory of one, unless that is of a deleted archive.
func (s *Service) reachableFiles(ctx context.Context, e Erasure) (files []db.KalendsColdFile, err error) {
	if _, err := s.q.ListUntidyColdFiles(ctx); err != nil { // marks those that are abandoned
		return nil, err
	}
	listed, err := s.q.ListColdFilesOfRoots(ctx, e.ids())
	if err == nil && len(listed) > 0 {
		err = folder.CheckKeeper(ctx, s.q)
	}
	for _, row := range listed {
		if unseen := folder.Check(filepath.Dir(row.KalendsColdFile.Path)); unseen == nil {
			files = append(files, row.KalendsColdFile)
		} else if row.Live {
			return nil, unseen
		}
	}
	return files, err
}

func (s *Service) eraseFrom(ctx context.Context, family []*schema.Archive, entities []string) error {
	if err := s.store.Follow(ctx, family...); err != nil { // the log of a table has keys too
		return err
	}
	for batch := range slices.Chunk(entities, eraseBatch) {
		if err := s.store.Erase(ctx, family, batch); err != nil {
			return err
		}
	}
	return nil
}

// forget removes the keys from wherever else they may stand: what is left of deleted archives, errors, and the flags of import.
func (s *Service) forget(ctx context.Context, archives []*schema.Archive, entities []string) error {
	deleted, err := s.q.ListDeletedArchives(ctx)
	for _, id := range deleted {
		for more := true; more && err == nil; {
			more, err = s.store.Drop(ctx, id)
		}
	}
	quoted := make([]string, len(entities))
	for i, entity := range entities {
		quoted[i] = strconv.Quote(entity)
	}
	return cmp.Or(err, s.q.ScrubErrors(ctx, quoted), s.catalog.ForgetEntities(ctx, archives, entities))
}
