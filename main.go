// Command kalends keeps time-series data useful as it ages, on plain PostgreSQL.
package main

import (
	"os"
	_ "time/tzdata" // zones must work on a machine that has no zone files

	"github.com/kalends/kalends/internal/cli"
	_ "github.com/kalends/kalends/internal/headroom" // fewer collections
)

func main() { os.Exit(cli.Main()) }
