package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
	"github.com/kalends/kalends/internal/plumbing/folder"
	"github.com/kalends/kalends/internal/plumbing/postgres"
	"github.com/kalends/kalends/internal/service/catalog/counter"
)

// ApplyOptions change what Apply does.
type ApplyOptions struct {
	// DryRun checks and reports everything, and changes nothing.
	DryRun bool
	// Yes allows changes that delete data.
	Yes bool
}

// Section is a part of the configuration that another service reads and stores, in Apply's transaction.
// It adds each thing that it changes to the report.
type Section interface {
	Apply(ctx context.Context, tx *Tx, cfg *config.Config, report *Report) error
}

// Preparer is a Section with work to do before the archives and rollups are applied,
// such as creating an archive that a rollup of the same configuration reads.
type Preparer interface {
	Prepare(ctx context.Context, tx *Tx, cfg *config.Config, report *Report) error
}

// Report is the difference between a configuration and what was stored.
type Report struct {
	Changes  []Change `json:"changes"`
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Action is what happens to a definition.
type Action string

// The actions. Apply never deletes.
const (
	Create Action = "create"
	Update Action = "update"
)

// Change is the difference in one definition.
type Change struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Details has a line for each setting: "+ key: value", "- key: value" or "~ key: old → new".
	Details []string `json:"details,omitempty"`
	// Deletes says what data the change will delete, if any.
	Deletes string `json:"deletes,omitempty"`
}

// ErrUnconfirmed is in the error of an Apply that lacks ApplyOptions.Yes. The report comes with it.
var ErrUnconfirmed = errors.New("nothing was applied. Run it again with --yes to go ahead")

var errDryRun = errors.New("dry run")

// Apply stores all of a configuration or none of it. It leaves alone what the configuration
// omits, and activates the rollups that it creates.
func (c *Catalog) Apply(ctx context.Context, cfg *config.Config, options ApplyOptions, sections ...Section) (*Report, error) {
	report := &Report{Changes: []Change{}}
	var followed []*schema.Archive
	err := c.write(ctx, func(tx *Tx) (err error) {
		tx.DryRun = options.DryRun
		if err := tx.applyWith(ctx, cfg, report, sections); err != nil {
			return err
		}
		if followed, err = tx.defineTriggers(ctx); err != nil {
			return err
		}
		if len(report.Changes) > 0 {
			tx.models[counter.Global] = true
		}
		return tx.conclude(report, options)
	})
	switch {
	case err == nil:
		c.installTriggers(ctx, followed, report)
		if err := c.SyncViews(ctx); err != nil {
			report.Warnings = append(report.Warnings, "some SQL views are out of date for now: "+err.Error())
		}
		return report, nil
	case errors.Is(err, errDryRun):
		return report, nil
	case errors.Is(err, ErrUnconfirmed):
		return report, err
	default:
		return nil, err
	}
}

func (tx *Tx) applyWith(ctx context.Context, cfg *config.Config, report *Report, sections []Section) error {
	for _, section := range sections {
		if preparer, ok := section.(Preparer); ok {
			if err := preparer.Prepare(ctx, tx, cfg, report); err != nil {
				return err
			}
		}
	}
	if err := tx.applyGoverned(ctx, cfg, report); err != nil {
		return err
	}
	for _, section := range sections {
		if err := section.Apply(ctx, tx, cfg, report); err != nil {
			return err
		}
	}
	return nil
}

// conclude returns nil if the transaction is to commit.
func (tx *Tx) conclude(report *Report, options ApplyOptions) error {
	if options.DryRun {
		return errDryRun
	}
	var losses []string
	for _, change := range report.Changes {
		if change.Deletes != "" {
			losses = append(losses, fmt.Sprintf("%s %q: %s", change.Kind, change.Name, change.Deletes))
		}
	}
	if len(losses) > 0 && !options.Yes {
		return fault.Conflict.Errorf("this would delete data (%s), so %w", strings.Join(losses, "; "), ErrUnconfirmed)
	}
	for _, dir := range tx.directories {
		if err := folder.Claim(dir); err != nil {
			return err
		}
	}
	return nil
}

// step is a declaration that differs from what is stored.
type step struct {
	config.Declaration
	old         schema.Definition // zero if it is new
	differences []schema.Difference
	state       schema.State // to move a rollup to, if any
}

func (tx *Tx) apply(ctx context.Context, cfg *config.Config, report *Report) error {
	declarations, err := cfg.Declarations(tx.snapshot)
	if err != nil {
		return err
	}
	if err := tx.completeTables(ctx, declarations, report); err != nil {
		return err
	}
	if cfg.Empty() {
		report.Warnings = append(report.Warnings, "the configuration declares nothing")
	}
	var steps []step
	var definitions []schema.Definition
	tx.declared = map[string]bool{}
	for _, declaration := range declarations {
		tx.declared[declaration.Name] = true
		s, err := tx.compare(declaration, report)
		if err != nil {
			return err
		}
		if len(s.differences) > 0 || s.state != "" || tx.snapshot.Broken()[s.Name] != nil {
			steps, definitions = append(steps, s), append(definitions, s.Definition)
		}
	}
	written, err := tx.saveChecked(ctx, definitions)
	if err != nil {
		return placed(err, declarations)
	}
	var names []string
	for _, s := range steps {
		if err := tx.moveState(ctx, s); err != nil {
			return err
		}
		names, report.Changes = append(names, s.Name), append(report.Changes, s.change(written[s.ID]))
	}
	names = append(names, tx.reportRedefinitions(report)...)
	tx.noteUnkept(names, report)
	return tx.alterViews(ctx, names...)
}

// noteUnkept lists the columns that a retention will delete and no rollup keeps, for the archives that are changed or gain a reader.
func (tx *Tx) noteUnkept(changed []string, report *Report) {
	isChanged := func(a *schema.Archive) bool { return slices.Contains(changed, a.Name) }
	for _, a := range tx.snapshot.All() {
		if unkept := a.Unkept(); len(unkept) > 0 && (isChanged(a) || slices.ContainsFunc(a.Dependents, isChanged)) {
			report.Notes = append(report.Notes, fmt.Sprintf("the retention of %q will delete what no rollup keeps: %s", a.Name, strings.Join(unkept, ", ")))
		}
	}
}

// placed puts the file and line of a refused definition before its error. An outage is no fault of the file.
func placed(err error, declarations []config.Declaration) error {
	refused, _ := errors.AsType[definitionError](err)
	if at := slices.IndexFunc(declarations, func(d config.Declaration) bool { return d.Name == refused.name }); at >= 0 && !postgres.Unavailable(err) {
		return declarations[at].Blame(err)
	}
	return err
}

func (tx *Tx) compare(d config.Declaration, report *Report) (s step, err error) {
	if d.ColdStorage != "" {
		if d.ColdStorage, err = tx.Claim(d.ColdStorage); err != nil {
			return s, err
		}
		if d.Retention == 0 {
			report.Notes = append(report.Notes, fmt.Sprintf("%s %q has no retention, so nothing moves to its cold_storage", d.Kind(), d.Name))
		}
	}
	s.Declaration = d
	var before []schema.Setting
	if old, exists := tx.snapshot.Definition(d.Name); exists {
		if a := tx.snapshot.ByName(d.Name); a != nil && a.Rollup != nil {
			old.Rollup.Aggregations = a.Rollup.Plan.Aggregations // they may be inherited
		}
		s.old, s.Unreadable, before = old, nil, old.Settings()
	}
	s.differences = schema.Compare(before, d.Settings())
	if d.Rollup == nil {
		return s, nil
	}
	switch present := d.Rollup.State; {
	case d.State == "" && d.ID == 0:
		s.state = schema.Active
	case d.State == "" && present == schema.Created:
		report.Notes = append(report.Notes, fmt.Sprintf("rollup %q stays in the state created. Start it with `kalends rollup activate %[1]s`", d.Name))
	case d.State != present && d.State != schema.Created:
		s.state = d.State
	}
	if s.old.Rollup == nil || s.Rollup.State == schema.Created {
		return s, nil
	}
	if sameAggregations(s.Rollup.Aggregations, s.old.Rollup.Aggregations) {
		s.Rollup.Aggregations = s.old.Rollup.Aggregations // their order is no change
	}
	return s, s.keepBoundaries()
}

// keepBoundaries refuses an offset in months for a rollup that has stored the same text as a number of days.
func (s *step) keepBoundaries() error {
	if old, now := s.old.Rollup.Offset, s.Rollup.Offset; now.Months != 0 && now.Fixed() == old {
		return fault.Conflict.Errorf("%s: rollup %q: an offset of %s used to mean %s, and now counts calendar months. Nothing was applied. "+
			"To keep this rollup and its boundaries, write offset: %[4]s. For the new meaning, apply it under a new name", s.At.Place(), s.Name, now, old)
	}
	return nil
}

// check applies schema's rules to definitions, and to their sources and dependents, which they may affect.
func (tx *Tx) check(definitions []schema.Definition) (*schema.Snapshot, error) {
	next, err := tx.resolve(definitions)
	if err != nil {
		return nil, err
	}
	checked := map[*schema.Archive]bool{}
	for _, d := range definitions {
		a := next.ByName(d.Name)
		affected := append([]*schema.Archive{a}, a.Dependents...)
		if a.Rollup != nil {
			for _, source := range a.Rollup.Sources {
				affected = append(affected, source.Archive)
			}
		}
		for _, a := range affected {
			if checked[a] {
				continue
			}
			checked[a] = true
			if err := a.Check(tx.now); err != nil {
				return nil, definitionError{err, a.Name}
			}
		}
	}
	return next, nil
}

func (tx *Tx) moveState(ctx context.Context, s step) error {
	if s.state == "" {
		return nil
	}
	d, _ := tx.snapshot.Definition(s.Name)
	if d.Rollup.State == schema.Created && s.state == schema.Disabled {
		if err := tx.setState(ctx, d, schema.Active); err != nil {
			return err
		}
	}
	return tx.setState(ctx, d, s.state)
}

func (s *step) change(written bool) Change {
	change := Change{Kind: string(s.Kind()), Name: s.Name, Action: Update}
	state := schema.Difference{Setting: schema.Setting{Key: "state", Value: string(s.state)}}
	if s.ID == 0 {
		change.Action = Create
	} else if s.Rollup != nil {
		state.Old = string(s.Rollup.State)
	}
	for _, difference := range s.differences {
		change.Details = append(change.Details, difference.String())
	}
	if s.state != "" {
		change.Details = append(change.Details, state.String())
	}
	switch {
	case !written || s.Retention == 0:
	case s.old.Retention == 0 || s.Retention < s.old.Retention:
		change.Deletes = "rows older than " + chrono.FormatDuration(s.Retention) + " will be deleted"
	case s.old.ColdStorage != "" && s.ColdStorage == "":
		change.Deletes = "expired rows will be deleted without a copy in cold storage"
	}
	return change
}
