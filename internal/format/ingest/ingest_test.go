package ingest_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/export"
	"github.com/kalends/kalends/internal/format/ingest"
	"github.com/kalends/kalends/internal/format/ingest/table"
)

var allColumns = []frame.Field{
	{Name: "power", Type: frame.Number}, {Name: "count", Type: frame.Integer}, {Name: "on", Type: frame.Bool}, {Name: "mode", Type: frame.Text},
}

func optionsFor(flags schema.Import) table.Options {
	return table.Options{
		Import: flags, Given: flags, File: "f", Known: allColumns, Zone: time.UTC,
		CheckEntity: func(string) error { return nil },
		CheckTime: func(t chrono.Time) error {
			if year := t.UTC().Year(); year < 1800 || year > 2100 {
				return errors.New("out of range")
			}
			return nil
		},
	}
}

// read returns a file's rows as one frame.
func read(input io.Reader, options table.Options) (*frame.Frame, table.Reading, error) {
	reader, err := ingest.Open(input, options)
	if err != nil {
		return nil, table.Reading{}, err
	}
	frames := []*frame.Frame{{}}
	for f, err := range reader.Frames() {
		if err != nil {
			return nil, table.Reading{}, err
		}
		frames = append(frames, f)
	}
	merged, err := frame.Merge(options.Duplicates(), frames...)
	if conflict, ok := errors.AsType[*frame.ConflictError](err); ok {
		err = reader.ExplainConflict(conflict)
	}
	return merged, reader.Reading(), err
}

func write(t testing.TB, format export.Format, f *frame.Frame, columns []frame.Field) string {
	t.Helper()
	var out strings.Builder
	w, err := export.New(format, &out, columns, time.UTC)
	require.NoError(t, err)
	require.NoError(t, w.Write(f))
	require.NoError(t, w.Close())
	return out.String()
}

// spell gives a line for each row, without the default entity and the empty cells at the end.
func spell(t testing.TB, f *frame.Frame, reading table.Reading) string {
	t.Helper()
	var columns []frame.Field
	for _, c := range reading.Columns {
		columns = append(columns, c.Field)
	}
	lines := strings.Split(strings.TrimSpace(write(t, export.CSV, f, columns)), "\n")[1:]
	for i, line := range lines {
		lines[i] = strings.TrimRight(strings.Replace(line, ",default", "", 1), ",")
	}
	return strings.Join(lines, "\n")
}

// scenario is a file, and either its rows or, after "!", a part of its error.
type scenario struct {
	name, file, want string
	flags            schema.Import
	part             table.Part
	longRows         int // bytes that a chunk needs beyond the usual
	// columns, as "name type, …", are those that --create must make in a new archive. Its errors need only "any".
	columns string
}

// run reads each file whole, and in chunks of many sizes, which must change nothing.
func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			for _, size := range []int{0, 100, 113, 131, 170} {
				options := optionsFor(s.flags)
				if size > 0 {
					size += s.longRows
				}
				if options.ChunkSize, options.Part = size, s.part; s.columns != "" {
					options.Known, options.Create = nil, true
				}
				f, reading, err := read(iotest.HalfReader(strings.NewReader(s.file)), options)
				if message, fails := strings.CutPrefix(s.want, "!"); fails {
					require.ErrorContains(t, err, message, "chunks of %d", size)
					require.True(t, fault.Lasting(err))
					continue
				}
				require.NoError(t, err, "chunks of %d", size)
				require.Equal(t, s.want, spell(t, f, reading), "chunks of %d", size)
				if s.columns != "" {
					require.Equal(t, s.columns, columnsOf(reading), "chunks of %d", size)
				}
			}
		})
	}
}

func columnsOf(reading table.Reading) string {
	var columns []string
	for _, c := range reading.Columns {
		columns = append(columns, c.Name+" "+string(c.Type))
	}
	return strings.Join(columns, ", ")
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func must(text string, err error) string {
	if err != nil {
		panic(err)
	}
	return text
}

func TestSavedForms(t *testing.T) {
	const clean = "time,entity,power\n2024-03-14T10:00:00Z,Zürich,1234.5\n2024-03-14T11:00:00Z,Zürich,-2\n"
	const want = "2024-03-14T10:00:00Z,Zürich,1234.5\n2024-03-14T11:00:00Z,Zürich,-2"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	latin := must(charmap.Windows1252.NewEncoder().String(clean))
	run(t, []scenario{
		{name: "clean", file: clean, want: want},
		{name: "no final newline", file: strings.TrimSpace(clean), want: want},
		{name: "CRLF", file: swap("\n", "\r\n"), want: want},
		{name: "CR", file: swap("\n", "\r"), want: want},
		{name: "CR CR LF", file: swap("\n", "\r\r\n"), want: want},
		{name: "BOM", file: "\ufeff" + clean, want: want},
		{name: "UTF-16", file: must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(swap(",", "\t"))), want: want},
		{name: "UTF-16 unmarked", file: must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(clean)), want: "!--encoding utf-16le"},
		{name: "Windows encoding", file: latin, want: `!f:2: column "entity": "Z\xfcrich" is not UTF-8. Name the file's encoding`},
		{name: "Windows encoding named", file: latin, flags: schema.Import{Encoding: "cp1252"}, want: want},
		{name: "separate accents", file: swap("ü", "u\u0308"), want: want},
		{name: "gzip", file: gzipped(clean), want: want},
		{name: "gzip cut short", file: gzipped(clean)[:60], want: "!breaks off"},
		{name: "semicolons", file: swap(",", ";"), want: want},
		{name: "decimal comma", file: swap(",", ";", "1234.5", "1.234,5"), want: want},
		{name: "decimal comma in quotes", file: swap("1234.5", `"1234,5"`), want: want},
		{name: "thousands", file: swap("1234.5", `"1,234.5"`), want: want},
		{name: "thousands spaces", file: swap(",", "\t", "1234.5", "1\u00a0234,5"), want: want},
		{name: "sep line", file: "sep=|\n" + swap(",", "|"), want: want},
		{name: "spaces", file: swap(",", " , "), want: want},
		{name: "quotes", file: `"` + strings.TrimSuffix(swap(",", `", "`, "\n", "\"\n\""), `"`), want: want},
		{name: "header case", file: swap("time", "TIME", "power", " Power "), want: want},
		{name: "trailing separators", file: swap("\n", ",\n") + ",,,\n,,,\n", want: want},
		{name: "titles", file: "Report\nExported,2024-04-01\nDate,unknown\n\n" + clean, want: want},
		{name: "units", file: swap("power\n", "power\nUTC,,kW\n"), want: want},
		{name: "group names", file: "when,who,what\n" + clean, want: want},
		{name: "blank rows and comments", file: swap("1234.5\n", "1234.5\n\n  \n,,\n# restarted\n"), want: want},
		{name: "total", file: clean + "Total,,1232.5\n\nMade with love\n", want: want},
		{name: "code fence", file: "```csv\n" + clean + "```\n", want: want},
		{name: "two exports in one", file: clean + clean, want: want},
		{name: "accountants", file: swap(",-2", ",(2)", "1234.5", "1.2345E+3"), want: want},
		{name: "header given", file: clean[len("time,entity,power\n"):], flags: schema.Import{Header: []string{"time", "entity", "power"}}, want: want},
		{name: "header replaced", file: swap("power", "W"), flags: schema.Import{Header: []string{"time", "entity", "power"}}, want: want},
		{name: "header missing", file: clean[len("time,entity,power\n"):], want: "!Name its 3 columns with --header"},
		{name: "renamed", file: swap("power", "P=UI", "entity", "Meter"), flags: schema.Import{Columns: []string{"p=ui=power"}, EntityColumns: []string{"meter"}}, want: want},
		{name: "left out", file: "time,count,W\n2024-01-01,estimated,1\n", flags: schema.Import{Columns: []string{"Count="}}.Over(schema.Import{Columns: []string{"W=power"}}), want: "2024-01-01T00:00:00Z,1"},
		{name: "unnamed index", file: ",power\n2024-01-01,1\n", want: "2024-01-01T00:00:00Z,1"},
		{name: "header alone", file: "time,power\n", want: ""},
		{name: "empty", file: "\n", want: "!f: it is empty"},
		{name: "broken zip", file: "PK\x03\x04…", want: "!cut short or damaged"},
	})
}

func TestCells(t *testing.T) {
	run(t, []scenario{
		{
			name: "all types", file: "time,power,count,on,mode\n2024-01-01,0.1,9007199254740993,TRUE,\"a, \"\"b\"\"\nc\"\n2024-01-02,1e3,12.0,0,5\" pipe\n",
			want: "2024-01-01T00:00:00Z,0.1,9007199254740993,true,\"a, \"\"b\"\"\nc\"\n2024-01-02T00:00:00Z,1000,12,false,\"5\"\" pipe\"",
		},
		{
			name: "gaps and blanks", file: "time,power,mode\n2024-01-01,NaN,unknown\n2024-01-02,Unavailable\n2024-01-03,,\n2024-01-04,,x\n2024-01-05,1e999,\\N\n",
			want: "2024-01-01T00:00:00Z,null,unknown\n2024-01-02T00:00:00Z,null\n2024-01-04T00:00:00Z,,x\n2024-01-05T00:00:00Z,null,\\N",
		},
		{name: "unit in a cell", file: "time;power\n2024-01-01;1\n2024-01-02;12,5 kW\n", want: `!f:3: column "power": "12,5 kW" is not a number`},
		{name: "fraction in an integer", file: "time,count\n2024-01-01,1.5\n", want: `!f:2: column "count": "1.5" is not a whole number`},
		{name: "line after quoted newlines", file: "time,mode,power\n" + strings.Repeat("2024-01-01,\"a\n\nb\",1\n", 20) + "2024-01-02,x,y\n", want: `!f:62: column "power"`},
		{name: "open quote", file: "time,mode\n2024-01-01,\"a\n2024-01-02,\"b\"\n", want: `!f:2: column "mode": a quote is opened`},
		{name: "too many cells", file: "time,power\n2024-01-01,1,5\n", want: "!f:2: column 3: the row has more cells"},
		{name: "prose between rows", file: "time,power\n" + strings.Repeat("2024-01-01,1\n", 7) + "oops\n" + strings.Repeat("\n", 200) + "2024-01-02,2\n", want: `!f:9: column "time"`},
		{name: "bad first time", file: "time,power\nsoon,1\n2024-01-02,2\n", want: `!f:2: column "time": "soon" is not a time`},
		{name: "bad last time", file: "time,power\n2024-01-02,2\nsoon,1\n", want: `!f:3: column "time": "soon" is not a time`},
		{name: "cut in the last time", file: "time,power\n2024-01-02,2\n2024-01-", want: `!f:3: column "time"`},
		{name: "date that did not fit", file: "time,power\n2024-01-02,2\n#####,1\n", want: `!f:3: column "time"`},
		{name: "no time", file: "time,power\n2024-01-02,2\n,1\n", want: `!f:3: column "time": the row has no time`},
		{name: "Max is no statistic", file: "entity,time,power\na,2024-01-02,2\nMax,,1\n", want: `!f:3: column "time": the row has no time`},
		{name: "no entity", file: "time,entity,power\n2024-01-02,,2\n", want: `!f:2: column "entity" is empty`},
		{name: "no match", file: "time,watts\n2024-01-01,1\n", want: `!none of its columns ("time", "watts") matches`},
		{name: "wrong entity column", file: "time,power\n2024-01-01,1\n", flags: schema.Import{EntityColumns: []string{"meter"}}, want: `!no column "meter" for --entity-column`},
		{name: "two registers", file: "time,register,power\n2024-01-01,day,1\n2024-01-01,night,2\n", want: "!f:3: column \"power\": entity \"default\" at 2024-01-01T00:00:00Z has the value 2, but 1 on line 2. If a column tells the rows apart, name it with --entity-column"},
		{name: "last wins", file: "time,power\n2024-01-01,1\n2024-01-01,2\n", flags: schema.Import{OnDuplicate: "last"}, want: "2024-01-01T00:00:00Z,2"},
	})
}

func TestAmbiguityIsSettledByTheWholeFile(t *testing.T) {
	twelve := func(format string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i%12+1)
		}
		return text
	}
	first := "2024-01-01T00:00:00Z,"
	run(t, []scenario{
		{name: "day or month", file: "time,power\n" + twelve("%02d/04/2024 10:00,1\n", 12), want: "!f:2: column \"time\": \"01/04/2024 10:00\" may have the day first or month first, and no other date in the file tells which. Give --time-format '%d/%m/%Y %H:%M' or --time-format '%m/%d/%Y %H:%M'"},
		{name: "order given", file: "time,power\n03/04/2024,1\n", flags: schema.Import{TimeFormat: "%m/%d/%Y"}, want: "2024-03-04T00:00:00Z,1"},
		{name: "day first at the end", file: "time,power\n" + strings.Repeat("03/04/2024,1\n", 200) + "13/04/2024,2\n", want: "2024-04-03T00:00:00Z,1\n2024-04-13T00:00:00Z,2"},
		{name: "month first at the end", file: "time,power\n" + strings.Repeat("3/4/24 1:00 PM,1\n", 200) + "3/14/24 12:00 AM,2\n", want: "2024-03-04T13:00:00Z,1\n2024-03-14T00:00:00Z,2"},
		{name: "both orders", file: "time,power\n13/04/2024,1\n04/14/2024,2\n", want: "!f:3"},
		{name: "order does not matter", file: "time,power\n01/01/2024,1\n", want: first + "1"},
		{name: "1,234", file: "time;power\n2024-01-01;1,234\n", want: "!f:2: column \"power\": \"1,234\" can be read two ways, and no other number in the file tells which. Give --decimal . for 1234, or --decimal , for 1.234"},
		{name: "1.234 with semicolons", file: "time;power\n2024-01-01;1.234\n", want: "!--decimal"},
		{name: "1.234 with commas", file: "time,power\n2024-01-01,1.234\n", want: first + "1.234"},
		{name: "1,234 beside dotted dates", file: "time;power\n01.01.2024;1,234\n", want: first + "1.234"},
		{name: "mark given", file: "time;power\n2024-01-01;1,234\n", flags: schema.Import{Decimal: "."}, want: first + "1234"},
		{name: "comma at the end", file: "time;power\n" + strings.Repeat("2024-01-01;1,234\n", 200) + "2024-01-02;0,5\n", want: first + "1.234\n2024-01-02T00:00:00Z,0.5"},
		{name: "thousands at the end", file: "time;power\n" + strings.Repeat("2024-01-01;1,234\n", 200) + "2024-01-02;0.5\n", want: first + "1234\n2024-01-02T00:00:00Z,0.5"},
		{name: "two questions", file: "time;power\n" + strings.Repeat("01/02/2024;1,234\n", 90) + "13/02/2024;1,234\n" + strings.Repeat("01/02/2024;1,234\n", 90) + "14/02/2024;0,5\n", want: "2024-02-01T00:00:00Z,1.234\n2024-02-13T00:00:00Z,1.234\n2024-02-14T00:00:00Z,0.5"},
		{name: "both marks", file: "time;power\n2024-01-01;1,5\n2024-01-02;2,5\n2024-01-03;1.5\n", want: `!f:4: column "power": "1.5" is not a number with a decimal comma`},
		{name: "serial days", file: "time,power\n45292,1\n", want: "!--time-format excel"},
		{name: "serial days named", file: "time,power\n45292.25,1\n", flags: schema.Import{TimeFormat: "excel"}, want: "2024-01-01T06:00:00Z,1"},
	})
}

func TestStamps(t *testing.T) {
	var scenarios []scenario
	for _, text := range []string{
		"2024-03-14T13:30:00Z", "2024-03-14t13:30:00z", "2024-03-14 14:30", "2024-03-14T19:00:00+05:30", "2024-03-14 09:30:00 -0400", "2024-03-14 14:30:00+01",
		"2024-03-14 13:30:00 UTC", "2024-03-14 14:30:00 CET", "2024-03-14 14:30:00 +0100 CET", "2024-03-14T13:30:00.000000999Z", "2024/3/14 14:30", "14.03.2024 14:30:00",
		"14.3.24, 14:30", "14.03.2024 14:30 - 14:45", "14/03/2024 14:30", "3/14/2024 2:30 PM", "14 Mar 2024 14:30", "14-Mar-24 14:30", "March 14, 2024 2:30:00 pm", "14. März 2024 14:30",
		"Thu, 14 Mar 2024 13:30:00 GMT", "1710423000", "1710423000.0", "1710423000000", "1710423000000000", "1710423000000000000", "202403141430",
		"2024-03-14 15:30:00 CEST+0200", "2024-03-14 14:30 to 2024-03-14 14:45", "2024-03-14T13:30:00Z/2024-03-14T14:00:00Z",
	} {
		scenarios = append(scenarios, scenario{name: text, file: "when;power\n" + text + ";1\n", flags: schema.Import{TimeZone: "Europe/Vienna"}, want: "2024-03-14T13:30:00Z,1"})
	}
	for _, text := range []string{"2024-02-30", "2024-03-14 25:00", "2024-03-14 10:61", "2024-03-14T10:00:00+1:0", "2024-03-1410:00", "2024-03-14 10:00 EST", "2024-03-14 10:00x"} {
		scenarios = append(scenarios, scenario{name: text, file: "time,power\n2024-03-14,1\n" + text + ",1\n", want: `!f:3: column "time"`})
	}
	run(t, append(scenarios, []scenario{
		{name: "date and time apart", file: "Zeit;Datum;power\n24:00;14.03.24;1\n", want: "2024-03-15T00:00:00Z,1"},
		{name: "named apart", file: "a,b,c,power\n2020-01-01,2024-03-14,10:00,1\n", flags: schema.Import{TimeColumns: []string{"c", "b"}}, want: "2024-03-14T10:00:00Z,1"},
		{name: "pattern", file: "time,power\n074/2024 10h,1\n", flags: schema.Import{TimeFormat: "%j/%Y %Hh", TimeZone: "Europe/Vienna"}, want: "2024-03-14T09:00:00Z,1"},
		{name: "milliseconds as seconds", file: "time,power\n1710423000,1\n1710423000000,1\n", want: `!f:3: column "time": "1710423000000": out of range`},
		{name: "missing midnight", file: "date,power\n2017-10-15,1\n", flags: schema.Import{TimeZone: "America/Sao_Paulo"}, want: "2017-10-15T03:00:00Z,1"},
		{name: "skipped hour", file: "time,power\n2024-03-31 02:30,1\n", flags: schema.Import{TimeZone: "Europe/Vienna"}, want: "!skipped this time"},
		{name: "skipped hour left empty", file: "time,power\n2024-03-31 02:30,\n", flags: schema.Import{TimeZone: "Europe/Vienna"}, want: ""},
		{name: "end on the old clock", file: "time,power\n2024-03-31 02:00,1\n", flags: schema.Import{TimeZone: "Europe/Vienna", Stamp: "end", Interval: "15m"}, want: "2024-03-31T00:45:00Z,1"},
		{name: "end of a short day", file: "time,power\n2024-04-01,1\n", flags: schema.Import{TimeZone: "Europe/Vienna", Stamp: "end", Interval: "1d"}, want: "2024-03-30T23:00:00Z,1"},
		{name: "end without interval", file: "time,power\n", flags: schema.Import{Stamp: "end"}, want: "!--interval 15m"},
	}...))
}

func TestRepeatedHour(t *testing.T) {
	// Each row is "clock=value" or "entity@clock=value"; a value is its row's minutes since 23:00 UTC.
	night := func(name, rows string, flags schema.Import, failure string) scenario {
		s := scenario{name: name, file: "time,entity,power\n", flags: flags}
		s.flags.TimeZone = "Europe/Vienna"
		var want []string
		for row := range strings.FieldsSeq(rows) {
			entity, rest, named := strings.Cut(row, "@")
			if !named {
				entity, rest = "m", row
			}
			clock, value, _ := strings.Cut(rest, "=")
			s.file += fmt.Sprintf("2024-10-27 %s,%s,%s\n", clock, entity, value)
			minutes, _ := time.ParseDuration(value + "m")
			want = append(want, fmt.Sprintf("%s|%s,%s,%s", entity, time.Date(2024, 10, 26, 23, 0, 0, 0, time.UTC).Add(minutes).Format(time.RFC3339), entity, value))
		}
		slices.Sort(want)
		want = slices.Compact(want)
		for i := range want {
			_, want[i], _ = strings.Cut(want[i], "|")
		}
		s.want = cmp.Or(failure, strings.Join(want, "\n"))
		return s
	}
	const blocks = "01:30=30 02:00=60 02:30=90 02:00=120 02:30=150 03:00=180 "
	const unclear = "!the order of the rows does not tell"
	none, ends := schema.Import{}, schema.Import{Stamp: "end", Interval: "30m"}
	run(t, []scenario{
		night("two blocks", blocks, none, ""),
		night("each stamp twice", "01:30=30 02:00=60 02:00=120 02:30=90 02:30=150 03:00=180", none, ""),
		night("hourly", "01:00=0 02:00=60 02:00=120 03:00=180", none, ""),
		night("irregular", "01:50=50 02:10=70 02:40=100 02:05=125 03:01=181", none, ""),
		night("newest first", "03:00=180 02:30=150 02:00=120 02:30=90 02:00=60 01:30=30", none, ""),
		night("newest first, hourly", "03:00=180 02:00=120 02:00=60 01:00=0", none, ""),
		night("the night twice", blocks+"03:30=210 04:00=240 "+blocks, none, ""),
		night("entities in turn", "a@02:00=60 b@02:00=60 a@02:30=90 b@02:30=90 a@02:00=120 b@02:00=120 c@02:10=130 a@02:30=150", none, ""),
		night("one entity after the other", "a@02:00=60 a@02:30=90 a@02:00=120 b@02:00=60 b@02:00=120", none, ""),
		night("ends on the new clock", "01:30=0 02:00=30 02:30=60 02:00=90 02:30=120 03:00=150 03:30=180", ends, ""),
		night("ends on the old clock", "01:30=0 02:00=30 02:30=60 03:00=90 02:30=120 03:00=150 03:30=180", ends, ""),
		night("ends twice, new clock", "01:30=0 02:00=30 02:00=90 02:30=60 02:30=120 03:00=150 03:30=180", ends, ""),
		night("ends twice, old clock", "01:30=0 02:00=30 02:30=60 02:30=120 03:00=90 03:00=150 03:30=180", ends, ""),
		night("once", "01:30=30 02:00=60 02:30=90 03:00=180", none, unclear),
		night("once, and settled", "01:30=30 02:00=120 02:30=150 03:00=180", schema.Import{RepeatedHour: "second"}, ""),
		night("three times", "01:30=30 02:00=60 02:00=120 02:00=121 03:00=180", none, unclear),
		night("shuffled", "03:00=180 01:00=0 04:00=240 02:00=120 02:00=60 01:30=30 03:30=210 01:10=10 05:00=300 01:20=20 04:30=270 01:05=5 03:10=190", none, unclear),
		night("two entities once", "a@02:00=60 a@02:30=90 b@02:00=60 b@02:30=90", none, unclear),
	})
}

func TestJSON(t *testing.T) {
	const want = "2024-01-01T00:00:00Z,a,1.5\n2024-01-02T00:00:00Z,é,null,7,x"
	run(t, []scenario{
		{name: "lines", file: `{"time":"2024-01-01T00:00:00Z","entity":"a","power":1.5}` + "\n\n" + `{"power":null,"count":7,"mode":"x","entity":"\u00e9","time":1704153600,"z":[{}]}`, want: want},
		{name: "array", file: "[\n {\n  \"Time\": \"2024-01-01\",\n  \"entity\": \"a\",\n  \"power\": \"1.5\"\n },\n" + `{"Time": "2024-01-02", "entity": "é", "power": NaN, "count": 7.0, "mode": "x"}]`, want: want},
		{name: "keys that come late", file: strings.Repeat(`{"time":"2024-01-01"}`+"\n", 50) + `{"time":"2024-01-01","on":true}`, want: "2024-01-01T00:00:00Z,true"},
		{name: "bad value", file: strings.Repeat(`{"time":"2024-01-01","power":1}`+"\n", 50) + `{"time":"2024-01-01","power":"x"}`, want: `!f:51: column "power": "x" is not a number`},
		{name: "cut short", file: `{"time":"2024-01-01","power":1}` + "\n" + `{"time":"2024-01-01","power":1`, want: "!f:2: the JSON ends where a comma or a } should be"},
		{name: "no time", file: `{"time":"2024-01-01","power":1}` + "\n" + `{"power":1}`, want: `!f:2: column "time": the row has no time`},
		{name: "array cut short", file: `[{"time":"2024-01-01","power":1},`, want: "!ends before its array does"},
		{name: "keys in two cases", file: `{"time":"2024-01-01","power":1}` + "\n" + `{"Time":"2024-01-02","POWER":2}`, want: "2024-01-01T00:00:00Z,1\n2024-01-02T00:00:00Z,2"},
		{name: "deep", file: `{"time":"2024-01-01","power":1,"z":` + strings.Repeat("[", 65), want: "!nested over 64 deep"},
		{name: "no match", file: `{"time":"2024-01-01","watts":1}`, want: "!none of its columns"},
	})
}

func TestCreate(t *testing.T) {
	options := optionsFor(schema.Import{TimeZone: "UTC", LabelColumns: []string{"Site"}})
	options.Known, options.Zone, options.Create, options.ChunkSize = nil, nil, true, 200
	file := "Messzeitpunkt;Verbrauch (kWh);Qualität;Zähler;OK;Spät;Leer;Site;\n;kWh;;;;;;;\n" +
		strings.Repeat("01.01.2024 00:15;1;G;9007199254740993;true;;;linz;\n", 30) + "01.01.2024 00:30;0,5;G;1;false;x;;linz;\n"
	f, reading, err := read(strings.NewReader(file), options)
	require.NoError(t, err)
	require.Equal(t, "verbrauch_kwh number, qualitat text, zahler integer, ok bool, spat text, leer number", columnsOf(reading))
	require.Equal(t, "2024-01-01T00:15:00Z,1,G,9007199254740993,true\n2024-01-01T00:30:00Z,0.5,G,1,false,x", spell(t, f, reading))
	labelled := 0
	for _, run := range f.Runs {
		require.Equal(t, frame.LabelRun{Entity: "default", Name: "site", Value: "linz", First: run.First, Last: run.Last, Rows: run.Rows}, run)
		labelled += run.Rows
	}
	require.Equal(t, 31, labelled)
	require.Equal(t, table.Counts{Rows: 31, Skipped: 1}, reading.Counts)

	options.TimeZone = ""
	_, _, err = read(strings.NewReader(file), options)
	require.ErrorContains(t, err, "--time-zone")
}

func TestLimits(t *testing.T) {
	for name, file := range map[string]string{
		"line":    "time,mode\n2024-01-01,a\n2024-01-02," + strings.Repeat("x", table.ChunkSize),
		"columns": "time" + strings.Repeat(",x", table.MaxFields) + "\n",
		"gzip":    gzipped("time,power\n") + strings.Repeat(gzipped(strings.Repeat(strings.Repeat(" ", 1<<16)+"\n", 16)), 120),
	} {
		_, _, err := read(strings.NewReader(file), optionsFor(schema.Import{}))
		require.ErrorIs(t, err, fault.TooLarge, name)
	}
}

func TestShortRowsOfAWideFileMakeSmallFrames(t *testing.T) {
	options := optionsFor(schema.Import{})
	options.Create = true
	var file strings.Builder
	file.WriteString("time")
	for i := range 900 {
		fmt.Fprintf(&file, ",c%d", i)
	}
	for i := range 6000 {
		fmt.Fprintf(&file, "\n%d,1", 1700000000+i)
	}
	reader, err := ingest.Open(strings.NewReader(file.String()), options)
	require.NoError(t, err)
	rows := 0
	for f, err := range reader.Frames() {
		require.NoError(t, err)
		require.Less(t, f.Len(), 3000)
		rows += f.Len()
	}
	require.Equal(t, 6000, rows)
}
