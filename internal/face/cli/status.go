package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kalends/kalends/internal/core/chrono"
	"github.com/kalends/kalends/internal/core/phrase"
	"github.com/kalends/kalends/internal/face/api"
	"github.com/kalends/kalends/internal/task/health"
	"github.com/kalends/kalends/internal/task/status"
)

func statusCommand() *cobra.Command {
	var in api.StatusInput
	var check bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how archives, rollups and jobs are doing",
		Long: `Show each archive with its chain of rollups, and the scheduled jobs. What is wrong comes first.
The watermark is the end of the newest stored bucket. Pending counts the changes that are due and not yet
taken in, and the lag is how long the oldest of them has waited.`,
		Example:           "  kalends status\n  kalends status meters_daily\n  kalends status --check --max-lag 1h",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeNames(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := chrono.ParseDuration(in.MaxLag); err != nil {
				return wrongCall("--max-lag: %w", err)
			}
			write := writeOverview
			if len(args) == 1 {
				in.Name, write = args[0], writeDetail
			}
			status, err := api.StatusRoute.Call(cmd.Context(), client(), in)
			if err != nil {
				return err
			}
			if len(status.Archives)+len(status.Policies) == 0 && in.Name == "" {
				note(cmd, "There is no archive yet. Make one with `kalends import NAME FILE --create`, or `kalends apply -f FILE`.")
			}
			if err := show(cmd, status, write); err != nil || !check || len(status.Problems) == 0 {
				return err
			}
			first := status.Problems[0]
			return fmt.Errorf("%s: %s %s\n%s", phrase.Count(len(status.Problems), "problem"), first.Name, first.Cause, first.Advice)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "exit with 1 if anything has failed or is overdue")
	cmd.Flags().StringVar(&in.MaxLag, "max-lag", chrono.FormatDuration(health.DefaultMaxLag), "the `duration` after which waiting work is overdue")
	jsonFlag(cmd)
	return cmd
}

func writeProblems(w io.Writer, problems []health.Problem) {
	listed := min(len(problems), health.Listed)
	for _, problem := range problems[:listed] {
		fmt.Fprint(w, printable(fmt.Sprintf("! %s %s\n  %s\n\n", problem.Name, problem.Cause, problem.Advice)))
	}
	if listed < len(problems) {
		fmt.Fprintf(w, "! And %d more. `kalends status --json` lists them all.\n\n", len(problems)-listed)
	}
}

func writeOverview(w io.Writer, status status.Status) {
	writeProblems(w, status.Problems)
	if len(status.Policies) > 0 {
		writePolicies(w, status.Policies)
	}
	if len(status.Policies) > 0 && len(status.Archives) > 0 {
		fmt.Fprintln(w)
	}
	if len(status.Archives) > 0 {
		writeChains(w, status.Readers())
	}
	if len(status.Jobs) > 0 {
		fmt.Fprintln(w)
		writeJobStatuses(w, status.Jobs)
	}
	var remarks []string
	for _, p := range status.Policies {
		if len(p.Ungoverned) > 0 {
			remarks = append(remarks, fmt.Sprintf("The policy for %s matches %s that it does not govern, such as %s. Apply it again.", p.Match, phrase.Count(len(p.Ungoverned), "archive"), p.Ungoverned[0]))
		}
	}
	for _, a := range status.Archives {
		if a.RollupStatus != nil && a.FrozenUntil != nil {
			remarks = append(remarks, fmt.Sprintf("%s is frozen until %s, and holds %s.", a.Name, phrase.Moment(a.FrozenUntil), phrase.Count(a.Held, "change")))
		}
		for _, hold := range a.RetentionHolds {
			remarks = append(remarks, fmt.Sprintf("%s keeps rows past its retention of %s: %s.", a.Name, a.Retention, hold))
		}
		if t := a.Table; t != nil && t.Late > 0 {
			remarks = append(remarks, fmt.Sprintf("%s: %s came or changed in final buckets, which have not taken that in.", a.Name, phrase.Count(t.Late, "row")))
		}
		if t := a.Table; t != nil && t.Timeless > 0 {
			remarks = append(remarks, fmt.Sprintf("%s leaves out %s without a time.", a.Name, phrase.Count(t.Timeless, "row")))
		}
		if len(a.Unkept) > 0 {
			remarks = append(remarks, fmt.Sprintf("Retention of %s (%s) deletes what no rollup keeps: %s.", a.Name, a.Retention, strings.Join(a.Unkept, ", ")))
		}
	}
	if len(remarks) > 0 {
		fmt.Fprintf(w, "\n%s\n", printable(strings.Join(remarks, "\n")))
	}
}

func writePolicies(w io.Writer, policies []status.PolicyStatus) {
	t := newTable("POLICY", ">ARCHIVES", ">ROLLUPS", ">LAG", ">PENDING", ">ROWS", ">SIZE")
	for _, p := range policies {
		t.add(p.Match, humanize.Comma(int64(p.Archives)), humanize.Comma(int64(p.Rollups)), phrase.Roughly(p.Lag()),
			humanize.Comma(p.Pending), humanize.Comma(p.Rows), phrase.Bytes(p.Bytes))
	}
	t.write(w)
}

// writeChains draws each rollup under its newest source.
func writeChains(w io.Writer, readers map[string][]status.ArchiveStatus) {
	t := newTable("NAME", "STATE", "BUCKET", "WATERMARK", ">LAG", ">PENDING", ">ROWS", ">SIZE")
	var add func(source, indent string)
	add = func(source, indent string) {
		for i, a := range readers[source] {
			if a.RollupStatus == nil {
				size := phrase.Bytes(a.Bytes)
				if a.Table != nil {
					size = "in " + a.Table.Name
				}
				t.add(a.Name, "", "", "", "", "", a.RowsText(), size)
				add(a.Name, "")
				continue
			}
			branch, below := "├─ ", "│  "
			if i == len(readers[source])-1 {
				branch, below = "└─ ", "   "
			}
			t.add(indent+branch+a.Name, string(a.State), a.Bucket, phrase.Moment(a.Watermark), phrase.Roughly(a.Lag()),
				humanize.Comma(a.Pending), humanize.Comma(a.Rows), phrase.Bytes(a.Bytes))
			add(a.Name, indent+below)
		}
	}
	add("", "")
	t.write(w)
}

func writeJobStatuses(w io.Writer, jobs []health.Job) {
	t := newTable("JOB", "STATE", "LAST SUCCESS", "NEXT")
	for _, job := range jobs {
		state, next := "idle", phrase.None
		switch {
		case job.Running:
			state = "running"
		case job.LastError != "":
			state = "failed"
		case !job.Scheduled:
			state = "no schedule"
		}
		if len(job.Next) > 0 {
			next = job.Next[0].Format(withZone)
		}
		success := phrase.None
		if job.LastSuccess != nil {
			success = job.LastSuccess.Format(withZone)
		}
		t.add(string(job.Pipeline), state, success, next)
	}
	t.write(w)
}

// withZone suits a list in which each line may have a zone of its own.
const withZone = "2006-01-02 15:04 MST"

func writeDetail(w io.Writer, status status.Status) {
	writeProblems(w, status.Problems)
	if len(status.Jobs) > 0 {
		writeJobStatuses(w, status.Jobs)
	}
	for _, a := range status.Archives {
		t := newTable()
		t.add(string(a.Kind), a.Name)
		if a.Policy != "" {
			t.add("policy", a.Policy)
		}
		if a.RollupStatus != nil {
			t.add("state", string(a.State))
			t.add("watermark", phrase.Moment(a.Watermark))
			t.add("lag", phrase.Roughly(a.Lag()))
			t.add("pending", phrase.Count(a.Pending, "change"))
			if a.FrozenUntil != nil {
				t.add("frozen until", phrase.Moment(a.FrozenUntil))
				t.add("held", phrase.Count(a.Held, "change"))
			}
			t.add("last error", cmp.Or(a.LastError, phrase.None))
		}
		if a.Table != nil {
			t.add("table", a.Table.Name)
			t.add("final after", a.Table.FinalAfter)
			t.add("rows", a.RowsText())
			t.add("behind the horizon", phrase.Count(a.Table.Late, "row")+" came or changed too late")
			t.add("without a time", phrase.Count(a.Table.Timeless, "row"))
		} else {
			t.add("rows", humanize.Comma(a.Rows))
			t.add("size", phrase.Bytes(a.Bytes))
		}
		t.add("first row", phrase.Moment(a.First))
		t.add("last row", phrase.Moment(a.Last))
		t.add("retention", cmp.Or(a.Retention, "for ever"))
		for _, hold := range a.RetentionHolds {
			t.add("held back", hold)
		}
		if len(a.Unkept) > 0 {
			t.add("in no rollup", strings.Join(a.Unkept, ", "))
		}
		t.write(w)
	}
}
