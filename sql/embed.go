// Package sql carries the migrations inside the binary.
package sql

import "embed"

// Files holds the folder migrations.
//
//go:embed migrations/*.sql
var Files embed.FS
