package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// duckdb is DuckDB's command line on a file, with a checkpoint after each step. It is no server and keeps nothing current.
type duckdb struct {
	program, path string
	workload      workload
}

func (b *bench) openDuckDB(ctx context.Context) (contender, error) {
	d := &duckdb{program: b.duckdb, path: filepath.Join(b.dir, "meters.duckdb"), workload: b.workload}
	_, err := d.run(ctx, strings.Replace(b.table(), "timestamptz", "timestamp", 1))
	return d, err
}

func (d *duckdb) run(ctx context.Context, statements ...string) ([]byte, error) {
	return output(exec.CommandContext(ctx, d.program, "-bail", "-csv", d.path, "-c", strings.Join(statements, ";\n")))
}

func (d *duckdb) load(ctx context.Context, f file) error {
	_, err := d.run(ctx, fmt.Sprintf("COPY meters FROM '%s' (HEADER)", strings.ReplaceAll(f.path, "'", "''")), "CHECKPOINT")
	return err
}

func (d *duckdb) ladder(ctx context.Context) error {
	var statements []string
	for _, l := range levels {
		statements = append(statements, "CREATE TABLE "+l.name+" AS "+l.query(d.workload, "time_bucket(INTERVAL '%s', time)", "arg_max(%s, time)"))
	}
	_, err := d.run(ctx, append(statements, "CHECKPOINT")...)
	return err
}

func (d *duckdb) size(context.Context) (int64, error) {
	info, err := os.Stat(d.path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (d *duckdb) days(ctx context.Context, w io.Writer) error {
	rows, err := d.run(ctx, "SELECT strftime(time, '%Y-%m-%dT%H:%M:%SZ') AS time, entity, "+d.workload.outputs()+" FROM meters_1d ORDER BY entity, 1")
	if err == nil {
		_, err = w.Write(rows)
	}
	return err
}

func (d *duckdb) close() error { return os.Remove(d.path) }
