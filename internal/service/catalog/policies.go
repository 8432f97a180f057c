package catalog

import (
	"context"
	"slices"

	"github.com/kalends/kalends/db"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/config"
)

// Policies returns the stored policies.
func (c *Catalog) Policies(ctx context.Context) (config.Policies, error) {
	return loadPolicies(ctx, db.New(c.pool))
}

func loadPolicies(ctx context.Context, q *db.Queries) (config.Policies, error) {
	texts, err := q.ListPolicies(ctx)
	policies := make(config.Policies, len(texts))
	for i := 0; err == nil && i < len(texts); i++ {
		policies[i], err = config.ParsePolicy(texts[i])
	}
	return policies, err
}

// applyGoverned applies a configuration together with what its policies make of the stored archives.
func (tx *Tx) applyGoverned(ctx context.Context, cfg *config.Config, report *Report) error {
	before, all := tx.snapshot, cfg.Clone()
	summary, err := tx.storePolicies(ctx, cfg.Policies)
	if err != nil {
		return err
	}
	for _, a := range before.All() {
		if p := cfg.Policies.For(a.Name); p != nil && a.Origin.Governable() && !cfg.Declares(a.Name) {
			if err := all.Govern(p, a, before); err != nil {
				report.Warnings = append(report.Warnings, err.Error())
			}
		}
	}
	if err := tx.apply(ctx, all, report); err != nil {
		return err
	}
	if err := tx.refresh(ctx); err != nil {
		return err
	}
	if err := tx.release(ctx, cfg, all); err != nil {
		return err
	}
	tx.declared = nil // they too follow a source that takes a column
	if err := tx.takeColumns(ctx, slices.DeleteFunc(tx.snapshot.Names(), func(name string) bool { return !all.Declares(name) })); err != nil {
		return err
	}
	tx.reportRedefinitions(report)
	summary.fold(report, before, tx.snapshot)
	return nil
}

// storePolicies replaces all policies, unless the configuration has no such section.
func (tx *Tx) storePolicies(ctx context.Context, policies config.Policies) (policyChanges, error) {
	if policies == nil {
		return nil, nil
	}
	texts := make([]string, len(policies))
	for i, p := range policies {
		if err := p.PlaceColdStorage(tx.Claim); err != nil {
			return nil, err
		}
		specimen, err := p.Specimen()
		if err != nil {
			return nil, err
		}
		trial := Tx{now: tx.now, snapshot: schema.Resolve(nil)}
		if _, err := trial.check(definitionsOf(specimen)); err != nil {
			return nil, placed(err, specimen)
		}
		texts[i] = p.String()
	}
	old, err := loadPolicies(ctx, tx.Queries)
	if err != nil {
		return nil, err
	}
	if err := tx.Queries.ClearPolicies(ctx); err != nil {
		return nil, err
	}
	return comparePolicies(old, policies), tx.Queries.AddPolicies(ctx, texts)
}

func definitionsOf(declarations []config.Declaration) []schema.Definition {
	definitions := make([]schema.Definition, len(declarations))
	for i, d := range declarations {
		definitions[i] = d.Definition
	}
	return definitions
}

// release takes from the policies what the files declare, and what none governs any more. Its settings stay.
func (tx *Tx) release(ctx context.Context, files, all *config.Config) error {
	var released []schema.Definition
	for _, a := range tx.snapshot.All() {
		d, _ := tx.snapshot.Definition(a.Name)
		switch {
		case files.Declares(a.Name) && a.Origin != schema.Own:
			d.Origin, d.Policy = schema.Own, ""
		case a.Policy != "" && !all.Declares(a.Name) && (files.Policies != nil || a.Roots()[0].Policy == ""):
			d.Policy = ""
		default:
			continue
		}
		released = append(released, d)
	}
	if len(released) == 0 {
		return nil
	}
	return tx.save(ctx, released...)
}

// governWritten applies the policies to archives that a writer has just created or widened.
// It only creates: what exists is changed by Apply alone, which can ask for consent.
func (tx *Tx) governWritten(ctx context.Context, names []string, before *schema.Snapshot) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		a := tx.snapshot.ByName(name)
		return a.Policy == "" && (a.Origin != schema.Sent || before.ByName(name) != nil)
	})
	if len(names) == 0 {
		return nil
	}
	policies, err := loadPolicies(ctx, tx.Queries)
	if names = slices.DeleteFunc(names, func(name string) bool { return policies.For(name) == nil }); err != nil || len(names) == 0 {
		return err
	}
	// An archive that is refused keeps its rows for ever, and status counts it.
	_, err = tx.sparingly(ctx, names, func(names []string) error {
		cfg := &config.Config{}
		for _, name := range names {
			if err := cfg.Govern(policies.For(name), tx.snapshot.ByName(name), tx.snapshot); err != nil {
				return err
			}
		}
		declarations, err := cfg.Declarations(tx.snapshot)
		if err != nil {
			return err
		}
		return tx.create(ctx, slices.DeleteFunc(definitionsOf(declarations), func(d schema.Definition) bool { return before.ByName(d.Name) != nil }))
	})
	return err
}

// create checks and stores new definitions, and activates the rollups among them.
func (tx *Tx) create(ctx context.Context, definitions []schema.Definition) error {
	if len(definitions) == 0 {
		return nil
	}
	if _, err := tx.saveChecked(ctx, definitions); err != nil {
		return err
	}
	for _, d := range definitions {
		if stored, _ := tx.snapshot.Definition(d.Name); stored.Rollup != nil {
			if err := tx.setState(ctx, stored, schema.Active); err != nil {
				return err
			}
		}
	}
	return tx.refresh(ctx)
}

// refresh reads the definitions again. The snapshot does not follow changes of state, and a save must know which rollups run.
func (tx *Tx) refresh(ctx context.Context) (err error) {
	tx.snapshot, err = load(ctx, tx.Queries)
	return err
}
