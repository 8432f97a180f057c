package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/testkit"
)

func TestANumericThatIsNoFloatIsAProblemUntilItsRowIsMended(t *testing.T) {
	t.Parallel()
	o := newOwner(t)
	o.sql(strings.Replace(usageTable, "bytes bigint", "bytes numeric", 1))
	o.apply(strings.Replace(usageConfig, "30d", "never", 1))
	o.requireTotal("400")
	for _, value := range []string{"1e400", "-1e-400"} {
		o.write("INSERT INTO usage VALUES (0, '2024-03-01 10:20Z', 7, " + value + "), (-1, '2024-03-01 10:10Z', 8, 'NaN')")
		const row = `the row of entity "7" at 2024-03-01T10:20:00Z has a value of "bytes" outside`
		require.Contains(t, o.fail(1, "sync"), row)
		require.Contains(t, o.fail(1, "sync"), row)
		require.Contains(t, o.fail(1, "status", "--check"), "cannot follow its table: "+row)
		o.write("UPDATE usage SET bytes = 5 WHERE id = 0")
		o.requireTotal("405")
		o.run("status", "--check")
		o.write("DELETE FROM usage WHERE id <= 0")
	}
}

func TestASumThatOverflowsInAnOpenBucketIsAProblem(t *testing.T) {
	t.Parallel()
	o := newOwner(t)
	o.sql("CREATE TABLE usage (ts timestamptz, bytes bigint); CREATE INDEX ON usage (ts)")
	o.apply(`
archives:
  usage: {table: usage, time: ts, final_after: never}
rollups:
  monthly: {source: usage, bucket: month, aggregations: {bytes: [sum]}}
  floats: {source: usage, bucket: month, derive: {size: bytes * 1}, aggregations: {size: [sum]}}`)
	o.write("INSERT INTO usage SELECT now() + interval '1 day', 9e18 FROM generate_series(1, 2)")
	const cause = "would be 18000000000000000000"
	require.Contains(t, o.fail(1, "sync"), cause)
	require.Contains(t, o.fail(1, "status", "--check"), cause)
	require.Contains(t, o.fail(1, "query", "monthly"), cause)
	require.Contains(t, o.run("query", "floats"), "18000000000000000000")
	o.write("UPDATE usage SET bytes = 1")
	o.requireTotal("2")
	require.Regexp(t, `usage +about 2 `, o.run("status", "--check"))
}

func TestAPartitionByEntityTakesOnlyItsOwnEntitiesAlong(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, by, first, second, removal string }{
		{"list", "LIST (customer)", "FOR VALUES IN (-1, 2, NULL)", "DEFAULT", "DROP TABLE first"},
		{"default", "LIST (customer)", "DEFAULT", "FOR VALUES IN (1, 3)", "TRUNCATE first"},
		{"hash", "HASH (customer)", "FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "FOR VALUES WITH (MODULUS 2, REMAINDER 1)", "ALTER TABLE usage DETACH PARTITION first"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			o := newOwner(t)
			o.sql(fmt.Sprintf(`CREATE TABLE usage (ts timestamptz, customer int, bytes bigint) PARTITION BY %s; CREATE INDEX ON usage (ts);
				CREATE TABLE first PARTITION OF usage %s; CREATE TABLE second PARTITION OF usage %s;
				INSERT INTO usage SELECT '2024-01-10Z'::timestamptz + day * interval '1 day', nullif(customer, 0), 1 FROM generate_series(-1, 6) customer, generate_series(0, 2) day;
				INSERT INTO usage VALUES (now() - interval '1 day', 3, 100)`, c.by, c.first, c.second))
			o.apply(usageConfig)
			o.requireTotal("124")
			o.sql(c.removal)
			o.requireTotal("124")
			o.apply(usageConfig + `  daily: {source: usage, bucket: day, aggregations: {bytes: [sum]}}
  together: {source: usage, bucket: day, group_by: all, aggregations: {bytes: [sum]}}`)
			o.run("sync")
			o.requireSame("SELECT customer, sum(bytes) FROM usage GROUP BY 1", "SELECT customer, sum(bytes_sum) FROM rollups.daily GROUP BY 1")
			require.Equal(t, "100", o.value("SELECT sum(bytes_sum) FROM rollups.together"), "the old days lack the rows that have gone")
		})
	}
}

func TestAForeignPartitionTakesWritesAndIsAProblem(t *testing.T) {
	t.Parallel()
	o := newOwner(t)
	o.sql(`CREATE TABLE usage (ts timestamptz, customer int, bytes bigint) PARTITION BY LIST (customer); CREATE TABLE near PARTITION OF usage DEFAULT;
		CREATE TABLE elsewhere (LIKE usage); INSERT INTO usage VALUES (now() - interval '1 day', 1, 1)`)
	o.apply(usageConfig)
	o.requireTotal("1")
	own := o.db.Config().ConnConfig
	_, err := o.pool().Exec(t.Context(), fmt.Sprintf(`CREATE EXTENSION postgres_fdw;
		CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%d', dbname '%s');
		CREATE USER MAPPING FOR PUBLIC SERVER itself OPTIONS (user '%s', password '%s', password_required 'false');
		CREATE FOREIGN TABLE far PARTITION OF usage FOR VALUES IN (9) SERVER itself OPTIONS (table_name 'elsewhere')`, own.Host, own.Port, own.Database, own.User, own.Password))
	require.NoError(t, err)
	require.Contains(t, o.fail(1, "sync"), "public.far is a foreign table")
	testkit.Eventually(t, "the parent's triggers to go", func() bool {
		return o.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'usage'::regclass") == "0"
	})
	o.write("INSERT INTO usage VALUES (now() - interval '1 day', 9, 2), (now() - interval '1 day', 1, 4)")
	require.Contains(t, o.fail(1, "status", "--check"), "foreign table")

	_, err = o.pool().Exec(t.Context(), "DROP SERVER itself CASCADE")
	require.NoError(t, err)
	o.apply(usageConfig)
	o.requireTotal("5")
}

func TestTheTableAndItsTimeChangeOnlyByARename(t *testing.T) {
	t.Parallel()
	o := newUsage(t)
	o.sql("ALTER TABLE usage ADD paid_at timestamptz; CREATE TABLE other (LIKE usage)")
	for _, edit := range [][2]string{{"time: ts", "time: paid_at"}, {"table: usage", "table: other"}} {
		require.Contains(t, o.fail(1, "apply", "-f", o.file("usage.yml", strings.Replace(usageConfig, edit[0], edit[1], 1))), "count twice or not at all")
	}
	o.sql("ALTER TABLE usage RENAME ts TO at; ALTER TABLE usage RENAME TO calls")
	o.apply(strings.Replace(usageConfig, "table: usage, time: ts", "table: calls, time: at", 1))
	o.write("INSERT INTO calls (at, customer, bytes) VALUES (now() - interval '1 day', 1, 5)")
	o.requireTotal("405")
}
