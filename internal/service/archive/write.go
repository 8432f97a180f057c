package archive

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/plumbing/postgres"
)

// Write is rows for one archive.
type Write struct {
	Archive *schema.Archive
	Rows    *frame.Frame
}

// request is a call of Write.
type request struct {
	writes  []Write
	options Options
	size    int
	written Written
	// checked has, for each archive whose rows went through a sieve, the cut that it knew.
	checked map[int64]int64
	err     error
}

func (s *Store) newRequest(options Options, writes []Write) (*request, error) {
	r := &request{options: options}
	for _, w := range writes {
		if w.Rows.Len() == 0 {
			continue
		}
		if err := s.check(w.Archive, w.Rows); err != nil {
			return nil, err
		}
		if len(w.Rows.Runs) > 0 {
			if err := (labelRuns{}).add(w.Rows.Runs); err != nil {
				return nil, err
			}
		}
		r.writes, r.size = append(r.writes, w), r.size+w.Rows.Size()
	}
	return r, nil
}

func (r *request) result(err error) (Written, error) {
	if err != nil {
		return Written{}, err
	}
	for _, w := range r.writes {
		r.written.add(w.Rows)
	}
	return r.written, nil
}

// Write commits rows that are in memory to any number of archives, all or none.
// Calls that come while a commit is under way share the next one.
func (s *Store) Write(ctx context.Context, options Options, writes ...Write) (Written, error) {
	r, err := s.newRequest(options, writes)
	if err != nil || len(r.writes) == 0 {
		return Written{}, err
	}
	if err := s.writers.Join(ctx, r, r.size); err != nil {
		return Written{}, err
	}
	return r.result(r.err)
}

// WriteTx is Write as the last step of the caller's transaction, which must be READ COMMITTED.
func (s *Store) WriteTx(ctx context.Context, tx pgx.Tx, options Options, writes ...Write) (Written, error) {
	r, err := s.newRequest(options, writes)
	if err != nil || len(r.writes) == 0 {
		return Written{}, err
	}
	q := db.New(tx)
	return r.result(r.sifted(ctx, q, func() error { return s.prepare(r).commit(ctx, q) }))
}

// sifted tries a commit, and again after a look at the horizons if the rows turn out to be near any.
func (r *request) sifted(ctx context.Context, q *db.Queries, try func() error) error {
	for {
		if err := try(); !errors.Is(err, errUnchecked) {
			return err
		}
		r.checked = map[int64]int64{}
		for i, w := range r.writes {
			sieve, err := newSieve(ctx, q, w.Archive, r.options)
			if err != nil {
				return err
			}
			if r.writes[i].Rows, err = sieve.pass(ctx, w.Rows); err != nil {
				return err
			}
			r.written.Expired += sieve.skipped
			if _, known := r.checked[w.Archive.ID]; !known {
				r.checked[w.Archive.ID] = sieve.head.CutCommit
			}
		}
	}
}

// commitTogether commits the requests that have waited.
func (s *Store) commitTogether(ctx context.Context, requests []*request) {
	err := s.commitRequests(ctx, false, requests...)
	alone := errors.Is(err, errUnchecked) || errors.Is(err, fault.NotFound) // one request must not fail the others
	for _, r := range requests {
		if r.err = err; alone {
			r.err = r.sifted(ctx, s.q, func() error { return s.commitRequests(ctx, true, r) })
		}
	}
}

// commitRequests is one statement where it can be. That fails as if an archive were gone on a
// database whose default is not READ COMMITTED, so a second try asks for a transaction.
func (s *Store) commitRequests(ctx context.Context, transaction bool, requests ...*request) error {
	shipment := s.prepare(requests...)
	if !transaction && len(shipment.labels)+len(shipment.runs) == 0 {
		return shipment.commit(ctx, s.q)
	}
	err := postgres.InTx(ctx, s.pool, func(q *db.Queries, _ pgx.Tx) error { return shipment.commit(ctx, q) })
	if err == nil {
		s.labelled.add(shipment.keyLabelled)
	}
	return err
}

// shipment is requests merged and encoded, with a parcel for each archive.
type shipment struct {
	store       *Store
	parcels     []parcel
	runs        map[int64]labelRuns
	labels      labelChanges
	keyLabelled []labelledKey
}

func (s *Store) prepare(requests ...*request) shipment {
	sh := shipment{store: s, labels: labelChanges{}, runs: map[int64]labelRuns{}}
	frames := map[int64][]*frame.Frame{}
	for _, r := range requests {
		for _, w := range r.writes {
			id := w.Archive.ID
			if frames[id] == nil {
				sh.parcels = append(sh.parcels, parcel{draft: &draft{archive: w.Archive}, checked: r.checked[id]})
			}
			rows := *w.Rows
			if rows.Labels, rows.Runs = nil, nil; r.options.KeyLabels {
				sh.keyLabelled = s.labelled.addNew(sh.keyLabelled, sh.labels, w.Archive, w.Rows.Labels)
			} else if runs := w.Rows.LabelRuns(); len(runs) > 0 {
				if sh.runs[id] == nil {
					sh.runs[id] = labelRuns{}
				}
				sh.runs[id].join(runs)
			}
			frames[id] = append(frames[id], &rows)
		}
	}
	for i := range sh.parcels {
		p := &sh.parcels[i]
		encoded, _ := s.encode(p.archive.ID, drafting{duplicates: frame.LastWins}, frames[p.archive.ID]) // only Refuse can fail
		p.inline, p.changed = encoded.segments, encoded.footprint
	}
	return sh
}

func (sh shipment) commit(ctx context.Context, q *db.Queries) error {
	if err := sh.labels.save(ctx, q); err != nil {
		return err
	}
	heads, err := commit(ctx, q, sh.parcels...)
	for _, p := range sh.parcels {
		if err == nil {
			err = sh.store.applyRuns(ctx, q, p.archive, heads[p.archive.ID].LastCommit, sh.runs[p.archive.ID])
		}
	}
	return err
}
