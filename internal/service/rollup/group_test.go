package rollup_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/core/frame"
	"github.com/kalends/kalends/internal/service/archive"
)

var groupSeeds = flag.Int("group-seeds", 8, "how many seeds the model of groups runs")

const groupsConfig = `
archives:
  raw: {columns: {kwh: integer, meter: integer, user: text}, retention: 3d}
rollups:
  sites:
    source: raw
    bucket: 1h
    lag: 0s
    group_by: site
    derive: {cost: "kwh * (hour() >= 6 and hour() < 22 ? 3 : 2)", doubled: 2 * meter}
    aggregations: {kwh: [sum, time_of_max, time_of_min], cost: [sum], user: [distinct], meter: [increase], doubled: [increase]}
  hourly: {source: raw, bucket: 1h, lag: 0s, retention: 3d, aggregations: {kwh: [sum, time_of_max, time_of_min], user: [distinct], meter: [increase]}}
  sites_daily: {source: hourly, bucket: day, lag: 0s, group_by: site}
  everyone: {source: sites, bucket: day, lag: 0s, group_by: all}
  peaks: {source: sites, bucket: day, lag: 0s, aggregations: {kwh: [sum], kwh_sum: [max, time_of_max]}}
`

// community is the rows that were written, each with the site that it came with.
type community struct {
	*world
	random *rand.Rand
	rows   map[frame.Position]row
}

func (c *community) sorted() []row {
	return slices.SortedFunc(maps.Values(c.rows), func(a, b row) int { return a.Compare(b.Position) })
}

// send writes rows, unless retention refuses them.
func (c *community) send(rows ...row) {
	f := c.frame("raw", rows)
	slices.SortFunc(rows, func(a, b row) int { return a.Compare(b.Position) })
	for _, r := range rows {
		if n := len(f.Runs); n == 0 || f.Runs[n-1].Entity != r.Entity || f.Runs[n-1].Value != r.cells["site"] {
			f.Runs = append(f.Runs, frame.LabelRun{Entity: r.Entity, Name: "site", Value: r.cells["site"], First: r.Time, Rows: 100})
		}
		f.Runs[len(f.Runs)-1].Last = r.Time
	}
	_, err := c.store.Write(c.Context(), archive.Options{}, archive.Write{Archive: c.archive("raw"), Rows: f})
	if _, closed := errors.AsType[*archive.ClosedError](err); closed {
		return
	}
	require.NoError(c, err)
	for _, r := range rows {
		c.rows[r.Position] = r
	}
}

func (c *community) reading(entity int, t chrono.Time) row {
	site := (entity + int(t.Sub(at("2024-03-01"))/(53*time.Hour))) % 3
	if c.random.IntN(8) == 0 {
		site = c.random.IntN(3)
	}
	return row{frame.Position{Entity: fmt.Sprint("m", entity), Time: t}, map[string]string{
		"kwh": fmt.Sprint(c.random.IntN(5)), "user": fmt.Sprint("u", c.random.IntN(6)), "site": fmt.Sprint("s", site),
		"meter": fmt.Sprint(1000 + (entity+1)*int(t.Sub(at("2024-03-01"))/time.Minute)),
	}}
}

// siteAt is that of an entity's last row up to a time, or of its first.
func siteAt(sorted []row, entity string, t chrono.Time) (site string) {
	for _, r := range sorted {
		if r.Entity == entity && (site == "" || r.Time <= t) {
			site = r.cells["site"]
		}
	}
	return site
}

func floorTo(t chrono.Time, length time.Duration) chrono.Time {
	return chrono.Of(t.UTC().Truncate(length))
}

// summed works out the plain columns of each group and bucket.
func summed(rows []row, positionOf func(row) frame.Position) map[frame.Position]map[string]string {
	members, results := map[frame.Position][]row{}, map[frame.Position]map[string]string{}
	for _, r := range slices.SortedStableFunc(slices.Values(rows), func(a, b row) int { return int(a.Time - b.Time) }) {
		members[positionOf(r)] = append(members[positionOf(r)], r)
	}
	for position, own := range members {
		sum, cost, users, highest, lowest := 0.0, 0.0, map[string]bool{}, own[0], own[0]
		for _, r := range own {
			kwh, rate := number(r.cells["kwh"]), 2.0
			if hour := r.Time.UTC().Hour(); hour >= 6 && hour < 22 {
				rate = 3
			}
			if sum, cost, users[r.cells["user"]] = sum+kwh, cost+kwh*rate, true; kwh > number(highest.cells["kwh"]) {
				highest = r
			} else if kwh < number(lowest.cells["kwh"]) {
				lowest = r
			}
		}
		results[position] = map[string]string{
			"kwh_sum": fmt.Sprint(sum), "cost_sum": fmt.Sprint(cost), "user_distinct": strconv.Itoa(len(users)),
			"kwh_time_of_max": highest.Time.String(), "kwh_time_of_min": lowest.Time.String(),
		}
	}
	return results
}

func (c *community) verify(stored bool) {
	rows, day := c.sorted(), 24*time.Hour
	hours := summed(rows, func(r row) frame.Position {
		return frame.Position{Entity: r.cells["site"], Time: floorTo(r.Time, time.Hour)}
	})
	var readings []row
	for position, cells := range hours {
		readings = append(readings, row{position, map[string]string{"kwh": cells["kwh_sum"]}})
	}
	peaks := summed(readings, func(r row) frame.Position { return frame.Position{Entity: r.Entity, Time: floorTo(r.Time, day)} })
	for position, cells := range peaks {
		highest, _ := chrono.ParseTime(cells["kwh_time_of_max"], time.UTC, 0)
		peaks[position] = map[string]string{
			"kwh_sum": cells["kwh_sum"], "kwh_sum_time_of_max": highest.String(), "kwh_sum_max": hours[frame.Position{Entity: position.Entity, Time: highest}]["kwh_sum"],
		}
	}
	var increase float64
	for i := 1; i < len(rows); i++ {
		if rows[i].Entity == rows[i-1].Entity {
			increase += number(rows[i].cells["meter"]) - number(rows[i-1].cells["meter"])
		}
	}
	for name, want := range map[string]map[frame.Position]map[string]string{
		"sites": hours, "peaks": peaks,
		"everyone": summed(rows, func(r row) frame.Position { return frame.Position{Entity: "all", Time: floorTo(r.Time, day)} }),
		"sites_daily": summed(rows, func(r row) frame.Position {
			return frame.Position{Entity: siteAt(rows, r.Entity, floorTo(r.Time, time.Hour)), Time: floorTo(r.Time, day)}
		}),
	} {
		totals := map[string]float64{}
		for _, got := range c.read(name, frame.Everything, stored) {
			for _, column := range c.archive(name).Columns {
				if value, plain := want[got.Position][column.Name]; plain {
					require.Equal(c, value, got.cells[column.Name], "%s of %s at %v", column.Name, name, got.Position)
				}
				totals[column.Name] += number(got.cells[column.Name])
			}
			require.Equal(c, want[got.Position] != nil, got.cells["kwh_sum"] != "", "%s at %v", name, got.Position)
			delete(want, got.Position)
		}
		require.Empty(c, want, name)
		for column, factor := range map[string]float64{"meter_increase": 1, "doubled_increase": 2} {
			if _, has := c.archive(name).Column(column); has {
				require.InDelta(c, factor*increase, totals[column], 1e-4, "%s of %s", column, name)
			}
		}
	}
}

func TestGroupsEqualTheRowsUnderTheLabelsThatTheyCameWith(t *testing.T) {
	for seed := range uint64(*groupSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := &community{newWorld(t, groupsConfig), rand.New(rand.NewPCG(seed, 0)), map[frame.Position]row{}}
			today := at("2024-03-03")
			c.clock.Set(today)
			for entity := range 5 {
				c.send(c.reading(entity, at("2024-03-01")))
			}
			for range 45 {
				switch action := c.random.IntN(12); {
				case action < 6:
					batch := map[frame.Position]row{}
					for range 1 + c.random.IntN(12) {
						// The last meter is seldom heard from.
						r := c.reading(c.random.IntN(33)/8, max(today.Add(-time.Duration(1+c.random.IntN(4*24*3))*20*time.Minute), at("2024-03-01")))
						batch[r.Position] = r
					}
					c.send(slices.Collect(maps.Values(batch))...)
				case action < 7:
					c.correct(fmt.Sprint("m", c.random.IntN(5)), fmt.Sprint("s", c.random.IntN(4)))
				case action < 9:
					today = today.Add(chrono.Day)
					c.clock.Set(today)
				case action < 10:
					c.expire([]string{"raw", "hourly"}[c.random.IntN(2)])
					c.verify(false)
				default:
					c.verify(false)
					c.sync()
					c.verify(true)
					c.expire("hourly")
				}
			}
			c.sync()
			c.verify(true)
			for _, name := range []string{"sites", "sites_daily", "everyone", "peaks"} {
				checked, err := c.rollups.Check(t.Context(), name)
				require.NoError(t, err)
				require.Empty(t, checked.Differences, name)
			}
		})
	}
}

// correct sets an entity's site for all time, unless that would reach before the horizon.
func (c *community) correct(entity, site string) {
	err := c.store.SetLabels(c.Context(), c.archive("raw"), entity, frame.Labels{"site": site}, chrono.Always)
	if errors.Is(err, fault.Conflict) {
		return
	}
	require.NoError(c, err)
	for _, r := range c.rows {
		if r.Entity == entity {
			r.cells["site"] = site
		}
	}
}

func TestUnderAGroupAllEntitiesShareOneHorizon(t *testing.T) {
	w := newWorld(t, "archives:\n  raw: {columns: {x: integer}, retention: 10d}\nrollups:\n  total: {source: raw, bucket: day, group_by: all, aggregations: {x: [sum]}}")
	w.write("a 10:00 x=1", "b 10:00 x=2", "b 2025-05-30 x=4", "a 2025-05-30 x=8")
	w.sync()
	w.expire("raw")
	require.ErrorContains(t, w.tryWrite("raw", "new 11:00 x=16"), "groups them")
	w.erase("a")
	w.sync()
	w.expect("total", "all 00:00 x_sum=3", "all 2025-05-30 x_sum=4")
}

func TestAGroupLosesItsRowWithItsLastMember(t *testing.T) {
	w := newWorld(t, "archives:\n  raw: {columns: {x: number}}\nrollups:\n  sites: {source: raw, bucket: 1h, group_by: site, aggregations: {x: [integral]}, carry_lookback: 1h}")
	w.write("a 10:00 x=1", "b 10:00 x=2")
	require.NoError(t, w.store.SetLabels(t.Context(), w.archive("raw"), "a", frame.Labels{"site": "s"}, chrono.Since(at("10:15"))))
	w.sync()
	w.expect("sites", "(none) 10:00 x_integral=8100", "s 10:00 x_integral=2700")
	_, err := w.store.Delete(t.Context(), w.archive("raw"), frame.RegionOf(nil, chrono.Always))
	require.NoError(t, err)
	w.sync()
	w.expect("sites")
}

func TestDistinctIsExactForFewAndCloseForMany(t *testing.T) {
	w := newWorld(t, "archives:\n  raw: {columns: {id: integer}}\nrollups:\n  minutes: {source: raw, bucket: 1m, aggregations: {id: [distinct]}}\n  days: {source: minutes, bucket: day}")
	w.store = archive.New(w.pool, w.clock.Now)
	w.connect()
	for _, count := range []int{999, 1000, 1001, 30_000, 300_000} {
		f := &frame.Frame{Columns: []frame.Column{{Field: w.archive("raw").Columns[0]}}}
		for i := range 2 * count {
			f.AppendRow(strconv.Itoa(count), at("00:00").Add(time.Duration(i)*time.Hour/time.Duration(count)))
			f.Columns[0].AppendInteger(int64(i % count))
		}
		_, err := w.store.Write(t.Context(), archive.Options{}, archive.Write{Archive: w.archive("raw"), Rows: f})
		require.NoError(t, err)
	}
	w.sync()
	days := w.read("days", frame.Everything, true)
	require.Len(t, days, 5)
	for _, day := range days {
		want, tolerance := number(day.Entity), 0.0
		if want > 1000 {
			tolerance = 0.02 * want
		}
		require.InDelta(t, want, number(day.cells["id_distinct"]), tolerance)
	}
}

func TestALateRowReadsOnlyTheMembersOfItsGroups(t *testing.T) {
	c := &community{newWorld(t, groupsConfig), rand.New(rand.NewPCG(1, 0)), map[frame.Position]row{}}
	c.clock.Set(at("2024-03-03"))
	for entity := range 20 {
		r := c.reading(entity, at("2024-03-01"))
		r.cells["site"] = fmt.Sprint("s", entity/2)
		c.send(r)
	}
	c.sync()
	late := c.reading(0, at("2024-03-01").Add(20*time.Minute))
	late.cells["site"] = "s0"
	c.send(late)
	require.EqualValues(t, 3, c.pass("sites").RowsRead)
}
