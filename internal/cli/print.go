package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
)

// none fills a cell that has no value.
const none = "-"

// jsonFlag adds --json, which show reads.
func jsonFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

// show prints a result on standard output: as JSON if --json was given, else through text.
func show[Result any](cmd *cobra.Command, result Result, text func(io.Writer, Result)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
		text(cmd.OutOrStdout(), result)
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// say prints a line of the result on standard output.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf(format, args...)))
}

// note prints a line on standard error.
func note(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printable(fmt.Sprintf(format, args...)))
}

// table lines up rows of text.
type table struct {
	rows  [][]string
	right map[int]bool
}

// newTable starts a table. A heading that begins with ">" has its column set to the right.
// A table without headings suits a list of names and values.
func newTable(headings ...string) *table {
	t := &table{right: map[int]bool{}}
	for i := range headings {
		headings[i], t.right[i] = strings.CutPrefix(headings[i], ">")
	}
	if len(headings) > 0 {
		t.add(headings...)
	}
	return t
}

func (t *table) add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = printable(strings.ReplaceAll(cell, "\n", " "))
	}
	t.rows = append(t.rows, row)
}

func (t *table) write(w io.Writer) {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell))
			if t.right[i] {
				line.WriteString(padding + cell + "  ")
			} else {
				line.WriteString(cell + padding + "  ")
			}
		}
		fmt.Fprintln(w, strings.TrimRight(line.String(), " "))
	}
}

// printable keeps stored text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// count spells "1 row" and "8,640 rows".
func count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ay"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// byteSize spells "23 MB".
func byteSize(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

// moment spells a time on its own zone's clock, as briefly as it can be typed back.
func moment(t *time.Time) string {
	switch {
	case t == nil:
		return none
	case t.Second() != 0:
		return t.Format(time.DateTime)
	case t.Hour() != 0 || t.Minute() != 0:
		return t.Format("2006-01-02 15:04")
	default:
		return t.Format(time.DateOnly)
	}
}

// roughly spells a duration in its two largest units: "3d 4h", "12s".
func roughly(d time.Duration) string {
	seconds := int64(d.Round(time.Second).Seconds())
	switch {
	case seconds >= 86400:
		return strings.TrimSuffix(fmt.Sprintf("%dd %dh", seconds/86400, seconds%86400/3600), " 0h")
	case seconds >= 3600:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", seconds/3600, seconds%3600/60), " 0m")
	case seconds >= 60:
		return strings.TrimSuffix(fmt.Sprintf("%dm %ds", seconds/60, seconds%60), " 0s")
	default:
		return fmt.Sprintf("%ds", seconds)
	}
}
