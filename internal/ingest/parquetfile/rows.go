package parquetfile

import (
	"errors"
	"io"

	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/fault"
	"github.com/kalends/kalends/internal/frame"
)

// Rows yields the rows of a file that export wrote, as it was given them. A frame ends wherever
// the order of rows starts again. Every error is fault.Damaged.
func Rows(r io.ReaderAt, size int64) frame.Stream {
	return func(yield func(*frame.Frame, error) bool) {
		if err := readExport(r, size, yield); err != nil {
			yield(nil, fault.Damaged.Errorf("the Parquet file cannot be read: %w", err))
		}
	}
}

func readExport(r io.ReaderAt, size int64, yield func(*frame.Frame, error) bool) error {
	f, err := openFile(r, size)
	if err != nil {
		return err
	}
	if len(f.columns) < 2 || !f.columns[0].stamps || f.columns[1].Field != (frame.Field{Name: "entity", Type: frame.Text}) {
		return errors.New("it does not start with the columns time and entity")
	}
	c := f.cursor()
	for {
		b, err := c.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if b.columns[0].Cells != nil || b.columns[1].Cells != nil {
			return errors.New("a row lacks its time or its entity")
		}
		for from := 0; from < b.rows; {
			ordered := b.orderedFrom(from)
			if from += ordered.Len(); !yield(ordered, nil) {
				return nil
			}
		}
	}
}

// orderedFrom returns the rows of an export's block from one on, as far as they are in order.
func (b block) orderedFrom(from int) *frame.Frame {
	f := &frame.Frame{}
	var last frame.Position
	for row := from; row < b.rows; row++ {
		at := frame.Position{Entity: b.columns[1].Text(row), Time: chrono.Time(b.columns[0].Words[row])}
		if row > from && !last.Less(at) {
			break
		}
		f.AppendRow(at.Entity, at.Time)
		last = at
	}
	for _, c := range b.columns[2:] {
		f.Columns = append(f.Columns, c.Slice(from, from+f.Len()))
	}
	return f
}
