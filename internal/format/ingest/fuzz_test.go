package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/schema"
	"github.com/kalends/kalends/internal/format/ingest/table"
)

// readsOrRefuses holds that a file is either refused for a stated reason, or read the same whole and in chunks.
func readsOrRefuses(t *testing.T, file string, part table.Part, create bool) {
	options := optionsFor(schema.Import{TimeZone: "Europe/Vienna"})
	options.Part, options.Create = part, create
	whole, reading, err := read(strings.NewReader(file), options)
	if err != nil {
		require.True(t, fault.Lasting(err), "%v", err)
		return
	}
	options.ChunkSize = 64
	if cut, again, err := read(strings.NewReader(file), options); err == nil && slices.Equal(reading.Columns, again.Columns) {
		require.Equal(t, spell(t, whole, reading), spell(t, cut, again))
	}
}

// requireRead makes sure that a seed gets through its parser, and not just into it.
func requireRead(f *testing.F, file string, part table.Part) {
	options := optionsFor(schema.Import{TimeZone: "Europe/Vienna"})
	options.Part, options.Create = part, true
	rows, _, err := read(strings.NewReader(file), options)
	require.NoError(f, err)
	require.NotZero(f, rows.Len())
}

func FuzzOpen(f *testing.F) {
	f.Add("time,entity,power,mode\n2024-01-01 10:00,a,1.5,\"x\"\"\n\"\n", false)
	f.Add("T\n\nDatum;Zeit;count\n27.10.24;02:00;1.234\n27.10.24;02:00;2,0\nSumme;;3\n", true)
	f.Add(`{"time":1700000000,"power":1,"labels":{"a":"b"}}`+"\n"+`{"time":"3/4/24 1:00 PM","z":[1]}`, true)
	f.Add("day,00:00,06:00,12:00,18:00\n2024-03-31,1,2,3,4\n2024-10-27,1,2,3,4,5\n", true)
	f.Add("from,to,power\n2024-01-01,2024-01-02,1\n2024-01-02,2024-01-03,2\n2024-01-01,2024-01-03,3\n", false)
	f.Add("time,room,power\n2024-05-01,hall,-999\n2024-05-02,cellar,9\n\nGas\ntime,count\n2024-05-01,1\n", true)
	f.Add(gzipped("time,power\n2024-02-01,1\n"), false)
	f.Add(zipped(f, "a.csv", "time,power\n2024-02-01,1\n", "b/", "", "b/c.txt", "hello"), false)
	f.Fuzz(func(t *testing.T, file string, create bool) { readsOrRefuses(t, file, table.Part{}, create) })
}

func FuzzDocument(f *testing.F) {
	for file, rows := range map[string]string{
		`{"sites":[{"id":1,"rows":[{"time":"2024-01-01","p":{"a":1}},{"time":"2024-01-02","p":null}]}]}`:           "",
		`{"a":{"b":[{"time":1700000000,"power":1e3}]},"c":[{"time":"2024-01-01","mode":"\u00e9\n"}],"d":[[1],{}]}`: "a.b",
		`[{"time":"2024-01-01T00:00:00Z","power":"1.5","labels":{"site":"x"}}]`:                                    "",
	} {
		requireRead(f, file, table.Part{Path: rows})
		f.Add(file, rows, true)
	}
	f.Add(`{"series":{"2024-01-01":1,"2024-01-02":2},"time":["2024-01-01"],"power":[1]}`, "", false)
	f.Fuzz(func(t *testing.T, file, rows string, create bool) {
		readsOrRefuses(t, file, table.Part{Path: rows}, create)
	})
}

// FuzzZip varies the members, since a changed byte of a whole zip would only break a checksum.
func FuzzZip(f *testing.F) {
	const gas, water = "time,power\n2024-02-01,1\n", `{"time":"2024-02-01","power":2}`
	requireRead(f, zipped(f, "out/gas.csv", gas, "water.json", water), table.Part{Member: "GAS.csv"})
	f.Add("out/gas.csv", gas, "water.json", water, "GAS.csv")
	f.Add("gas.csv.gz", gzipped(gas), "__MACOSX/._gas.csv", "%PDF-1.7", "")
	f.Fuzz(func(t *testing.T, name, content, otherName, otherContent, member string) {
		if strings.HasSuffix(name, "/") || strings.HasSuffix(otherName, "/") || len(name+otherName) > 60_000 {
			t.Skip("a zip cannot hold that")
		}
		readsOrRefuses(t, zipped(t, name, content, otherName, otherContent), table.Part{Member: member}, true)
	})
}

// FuzzWorkbook varies the XML of each part, for the same reason.
func FuzzWorkbook(f *testing.F) {
	const (
		main   = `xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"`
		book   = `<workbook ` + main + ` xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><workbookPr date1904="0"/><sheets><sheet name="s" sheetId="1" r:id="a"/></sheets></workbook>`
		texts  = `<sst ` + main + `><si><t>time</t></si><si><r><t>po</t></r><r><t>wer</t></r><rPh><t>x</t></rPh></si><si><t>a_x000D_</t></si></sst>`
		styles = `<styleSheet ` + main + `><numFmts><numFmt numFmtId="164" formatCode="[$-407]d\.m\.yyyy h:mm"/><numFmt numFmtId="165" formatCode="00000"/></numFmts>` +
			`<cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="165"/><xf numFmtId="14"/></cellXfs></styleSheet>`
		header = `<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c><c r="C1" t="inlineStr"><is><t>mode</t></is></c></row>`
	)
	pack := func(t testing.TB, book, texts, styles, rows string) string {
		const kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
		return zipped(t, "xl/workbook.xml", book, "xl/sharedStrings.xml", texts, "xl/styles.xml", styles, "xl/worksheets/sheet1.xml", "<worksheet "+main+"><sheetData>"+rows+"</sheetData></worksheet>",
			"[Content_Types].xml", `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>`, "_rels/.rels", `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="a" Type="`+kinds+`officeDocument" Target="xl/workbook.xml"/></Relationships>`,
			"xl/_rels/workbook.xml.rels", `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="a" Type="`+kinds+`worksheet" Target="worksheets/sheet1.xml"/>`+
				`<Relationship Id="b" Type="`+kinds+`sharedStrings" Target="sharedStrings.xml"/><Relationship Id="c" Type="`+kinds+`styles" Target="styles.xml"/></Relationships>`)
	}
	for _, rows := range []string{
		`<row r="2"><c r="A2" s="1"><v>45323.5</v></c><c r="B2"><v>1.5</v></c><c r="C2" s="2"><v>71</v></c></row>` +
			`<row r="4"><c t="d"><v>2024-02-02T10:00:00</v></c><c t="e"><v>#N/A</v></c><c t="s"><v>2</v></c></row>`,
		`<row r="2"><c r="A2" s="3"><v>45323</v></c><c r="B2"><v>2</v></c><c r="C2" t="b"><v>1</v></c></row>` +
			`<row r="3"><c r="A3" s="1"><f>A2+TIME(1,0,0)</f></c><c r="B3"><f>IF(B2>1,ROUND(SUM(s!B2:B2)/3,1),0)</f></c></row>`,
	} {
		requireRead(f, pack(f, book, texts, styles, header+rows), table.Part{})
		f.Add(book, texts, styles, header+rows)
	}
	f.Fuzz(func(t *testing.T, book, texts, styles, rows string) {
		readsOrRefuses(t, pack(t, book, texts, styles, rows), table.Part{}, true)
	})
}
