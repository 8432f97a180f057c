// Package csv reads tables of text as spreadsheets and devices write them: with any
// separator, and with titles, units, totals and blank rows around the data.
package csv

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/format/ingest/cell"
	"github.com/kalends/kalends/internal/format/ingest/table"
)

// syntax reads the rows below the header.
type syntax struct {
	layout    *table.Layout
	delimiter byte
	days      *days   // nil unless each row is a day
	periods   periods // for telling a total that has dates
}

// step is how a row's next cell is read.
type step struct {
	*table.Field
	kind stepKind
}

type stepKind uint8

const (
	general stepKind = iota
	number
	integer
	date
	clock
	entity
)

func stepsOf(fields []*table.Field) []step {
	steps := make([]step, len(fields))
	for i, f := range fields {
		steps[i].Field = f
		switch {
		case f.Role == table.Time:
			steps[i].kind = date
		case f.Role == table.TimeOfDay:
			steps[i].kind = clock
		case f.Role == table.Entity:
			steps[i].kind = entity
		case f.Target.Type == frame.Number:
			steps[i].kind = number
		case f.Target.Type == frame.Integer:
			steps[i].kind = integer
		}
	}
	return steps
}

func (x *syntax) Describe() string {
	kind := fmt.Sprintf("CSV separated by %q", x.delimiter)
	if x.layout.Workbook() {
		kind = "cells"
	} else if x.delimiter == '\t' {
		kind = "TSV"
	}
	if x.days != nil {
		kind += ", a day in each row"
	}
	return kind
}

func (x *syntax) Cut(data []byte) int { return cut(data, x.delimiter) }

func (x *syntax) Rows(t table.Text) int { return (table.Lines(t.Data) + 1) * x.days.rows() }

// parser reads one chunk.
type parser struct {
	scanner
	b     *table.Builder
	steps []step
	mark  cell.Mark // for cells without quotes
	day   []byte    // the last date that had no quote or space before it
}

func (x *syntax) Parse(b *table.Builder, t table.Text) (table.Text, error) {
	p := parser{scanner: scanner{data: t.Data, delimiter: x.delimiter, line: t.Line}, b: b, steps: stepsOf(b.Fields), mark: b.Mark}
	if byte(p.mark) == p.delimiter {
		p.mark = cell.Unknown
	}
	totals := x.findTotals(b, t)
	for need := x.days.rows(); p.more() && b.Room() >= need; {
		at, line := p.at, p.line
		if c := p.data[at]; (c == '\n' || c == '\r') && p.passIfEnd(at) {
			continue
		}
		var err error
		switch {
		case x.days != nil:
			err = x.days.row(&p)
		case at == totals[0] || at == totals[1]:
			err = b.Errorf(fault.Invalid, line, "the row spans other rows as a total does, but is not their sum, or stands between them. Remove it")
		default:
			err = p.row()
		}
		if err != nil {
			p.at, p.line = at, line
			if err := p.skip(err, at == totals[0] || at == totals[1]); err != nil {
				return table.Text{}, err
			}
		}
	}
	return table.Text{Data: p.data[p.at:], Line: p.line, Last: t.Last}, nil
}

func (p *parser) row() error {
	var day, timeOfDay []byte
	line := p.line
	p.startRecord()
	for i := 0; i < len(p.steps) && !p.ended; i++ {
		s := &p.steps[i]
		switch s.kind {
		case number:
			if value, end := cell.Scan(p.data, p.at, p.mark); end > p.at && p.passIfEnd(end) {
				p.b.SetWord(s.Field, int64(math.Float64bits(value))) // the bits as they are
				continue
			}
		case integer:
			if value, end := cell.Scan(p.data, p.at, cell.Unknown); end > p.at && end-p.at <= 15 && p.passIfEnd(end) {
				p.b.SetWord(s.Field, int64(value))
				continue
			}
		case date:
			var err error
			if day, err = p.date(); err != nil {
				return p.b.Fail(line, s.Field, err)
			}
			continue
		default:
		}
		text, err := p.cell()
		switch {
		case err != nil || len(text) == 0:
		case s.kind == clock:
			timeOfDay = text
		case s.kind == entity && text[0] != '\'':
			err = p.b.SetEntity(text)
		case s.Target.Type == frame.Text && string(text) == cell.TextGap:
			p.b.SetGap(s.Field)
		default:
			err = p.b.Set(s.Field, cell.Unguard(text))
		}
		if err != nil {
			return p.b.Fail(line, s.Field, err)
		}
	}
	if !p.ended {
		if err := p.surplus(line); err != nil {
			return err
		}
	}
	return p.b.EndRow(line, p.b.Join(day, timeOfDay))
}

// date reads a cell that is often the same as in the row before.
func (p *parser) date() ([]byte, error) {
	from := p.at
	if p.day != nil && bytes.HasPrefix(p.data[from:], p.day) && p.passIfEnd(from+len(p.day)) {
		return p.day, nil
	}
	text, err := p.cell()
	if err != nil || len(text) == 0 {
		return nil, err
	}
	if &text[0] == &p.data[from] {
		p.day = text
	}
	return text, nil
}

// surplus passes the cells that have no header, which must be empty.
func (p *parser) surplus(line int) error {
	for column := len(p.steps) + 1; !p.ended; column++ {
		if text, err := p.cell(); err != nil || len(text) > 0 {
			return p.b.Errorf(fault.Invalid, line, "column %d: the row has more cells than the header's %d. Put quotes around any cell that holds a %q",
				column, len(p.steps), p.delimiter)
		}
	}
	return nil
}

// skip looks again at a record that failed as a row, and returns that failure unless the record is no data.
func (p *parser) skip(failure error, spans bool) error {
	line := p.line
	cells, err := p.record(nil, table.MaxFields)
	if errors.Is(err, errQuote) {
		return p.b.Errorf(fault.Invalid, line, "column %s: %w", p.columnName(len(cells)), err)
	}
	switch kind := classify(p.b.Layout, cells); kind {
	case filler:
		p.b.DropRow()
	case note:
		first := cells[slices.IndexFunc(cells, func(text []byte) bool { return len(text) > 0 })]
		p.b.SkipNote(p.b.Errorf(fault.Invalid, line, "column %s: the line %.60q has no time that can be read. Remove it if it is no data, or give --time-format",
			p.columnName(p.b.Place(table.Time)), first))
	case data, timeless:
		if table.IsQuestion(failure) || kind == data && !spans {
			return failure
		}
		return p.b.SkipTotal(cells, failure)
	}
	if isHeading(p.b.Layout, cells) {
		p.b.NoteHeading(line)
	}
	return nil
}

func (p *parser) columnName(i int) string {
	if i < len(p.steps) {
		return fmt.Sprintf("%q", p.steps[i].Header)
	}
	return fmt.Sprint(i + 1)
}

func (x *syntax) Cells(t table.Text, visit func(table.Cell) bool) error {
	s := scanner{data: t.Data, delimiter: x.delimiter, line: t.Line}
	var cells [][]byte
	for s.more() {
		line := s.line
		cells, _ = s.record(cells[:0], len(x.layout.Fields)) // Parse reports what is wrong
		if kind := classify(x.layout, cells); kind != data && kind != timeless {
			continue
		}
		for i, text := range cells {
			if text = cell.Trim(text); len(text) > 0 && !visit(table.Cell{Field: x.layout.Fields[i], Line: line, Text: text}) {
				return nil
			}
		}
	}
	return nil
}
