// Package parquetfile reads Parquet: any flat file for an import, and an export exactly as it was written.
package parquetfile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/kalends/kalends/internal/frame"
	"github.com/kalends/kalends/internal/ingest/intern"
)

const (
	blockCells = 1 << 19 // how many are decoded at a time
	blockRows  = 1 << 16
	blockText  = 256 << 20
)

// file is an open Parquet file.
type file struct {
	*parquet.File
	columns []column // the flat ones
	nested  []string // the names of the others
}

// guard turns a panic into an error: the library trusts the sizes and indexes in a file.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func openFile(r io.ReaderAt, size int64) (f *file, err error) {
	defer guard(&err)
	opened, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, err
	}
	f = &file{File: opened}
	for _, leaf := range opened.Root().Columns() {
		c, ok := describe(leaf)
		if !ok {
			f.nested = append(f.nested, leaf.Name())
			continue
		}
		if list, ok := opened.Lookup(GapsKey(c.Name)); ok && f.exported() {
			if c.gaps, err = base64.StdEncoding.DecodeString(list); err != nil {
				return nil, fmt.Errorf("the gaps of column %q: %w", c.Name, err)
			}
		}
		f.columns = append(f.columns, c)
	}
	return f, nil
}

// exported reports whether kalends wrote the file.
func (f *file) exported() bool { return strings.HasPrefix(f.Metadata().CreatedBy, Creator+" ") }

// block is some rows of a file, with a column for each of its flat ones.
type block struct {
	first   int64 // the file's row at which it starts
	rows    int
	columns []frame.Column
}

// cursor reads a file from its start.
type cursor struct {
	*file
	groups    []parquet.RowGroup // those not begun
	readers   []parquet.ColumnChunkValueReader
	gaps      []gapCursor
	left      int64 // rows in the open group
	row       int64
	values    []parquet.Value
	textBytes int // in the block that is being read
}

func (f *file) cursor() *cursor {
	c := &cursor{file: f, groups: f.RowGroups()}
	for _, column := range f.columns {
		c.gaps = append(c.gaps, gapCursor{runs: column.gaps})
	}
	return c
}

// next returns the next block, or io.EOF.
func (c *cursor) next() (b block, err error) {
	defer guard(&err)
	for c.left <= 0 {
		if c.close(); len(c.groups) == 0 {
			return b, io.EOF
		}
		chunks := c.groups[0].ColumnChunks()
		for _, column := range c.columns {
			c.readers = append(c.readers, parquet.NewColumnChunkValueReader(chunks[column.index]))
		}
		c.left, c.groups = c.groups[0].NumRows(), c.groups[1:]
	}
	b = block{first: c.row, rows: int(min(c.left, blockRows, int64(blockCells/(len(c.columns)+1)+1)))}
	c.textBytes = 0
	for i := range c.columns {
		column, err := c.read(i, b.rows)
		if err != nil {
			return b, fmt.Errorf("column %q: %w", c.columns[i].Name, err)
		}
		b.columns = append(b.columns, column)
	}
	c.row, c.left = c.row+int64(b.rows), c.left-int64(b.rows)
	return b, nil
}

func (c *cursor) read(i, rows int) (frame.Column, error) {
	if c.values == nil {
		c.values = make([]parquet.Value, 1024)
	}
	source := &c.columns[i]
	out := frame.Column{Field: source.Field, Words: make([]int64, 0, rows)}
	texts := intern.Table{Check: c.countText}
	for out.Len() < rows {
		n, err := c.readers[i].ReadValues(c.values[:min(len(c.values), rows-out.Len())])
		for _, value := range c.values[:n] {
			switch {
			case !value.IsNull() && source.text != nil:
				index, err := texts.Index(source.text(value))
				if err != nil {
					return out, err
				}
				out.AppendInteger(int64(index))
			case !value.IsNull():
				source.add(&out, value)
			case c.gaps[i].has(c.row + int64(out.Len())):
				out.AppendBlank(frame.Gap)
			default:
				out.AppendBlank(frame.Absent)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return out, err
		}
		if n == 0 {
			return out, io.ErrUnexpectedEOF
		}
	}
	out.Texts = texts.Texts
	return out, nil
}

func (c *cursor) countText(text []byte) error {
	if c.textBytes += len(text); c.textBytes > blockText {
		return fmt.Errorf("the rows from %d on have over %d MiB of different texts", c.row+1, blockText>>20)
	}
	return nil
}

func (c *cursor) close() {
	for _, r := range c.readers {
		_ = r.Close() // it only frees buffers
	}
	c.readers = c.readers[:0]
}
