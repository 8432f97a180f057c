// Package examples holds the files that the README and the guides use, so that an installed kalends can write them out.
package examples

import "embed"

// Files has a folder for each example.
//
//go:embed */*
var Files embed.FS
