// Package cli is the command line: the commands that run a process, and clients of the HTTP API.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kalends/kalends/internal/core/fault"
	"github.com/kalends/kalends/internal/face/api"
)

// Exit statuses.
const (
	statusOK        = 0
	statusFailed    = 1
	statusWrongCall = 2
)

// The groups under which --help lists commands.
const (
	groupProcess = "process"
	groupData    = "data"
	groupManage  = "manage"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "kalends",
		Short: "Rollups, history and backfills for time series on plain PostgreSQL",
		Long: `Rollups, history and backfills for time series on plain PostgreSQL.

Start with "kalends dev --demo". Commands that run no process call the server at KALENDS_URL
(default ` + api.DefaultURL + `), with KALENDS_TOKEN if it needs one.
The exit status is 0, 1 for a failure, or 2 for a wrong call.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddGroup(
		&cobra.Group{ID: groupProcess, Title: "Run kalends:"},
		&cobra.Group{ID: groupData, Title: "Work with data:"},
		&cobra.Group{ID: groupManage, Title: "Look after it:"},
	)
	addTo(root, groupProcess, devCommand(), serveCommand(), workerCommand(), migrateCommand())
	root.AddCommand(examplesCommand(), versionCommand())
	addTo(root, groupData, suggestCommand(), applyCommand(), importCommand(), syncCommand(), queryCommand(), jumpsCommand(), exchangeCommand(), labelCommand(), deleteCommand(), eraseCommand())
	addTo(root, groupManage, statusCommand(), checkCommand(), archiveCommand(), rollupCommand())
	addTo(root, groupManage, calendarCommand(), backfillCommand(), runsCommand(), jobCommand())
	addTo(root, groupManage, schemaCommand(), repairCommand(), historyCommand(), grantCommand())
	return root
}

func addTo(root *cobra.Command, group string, commands ...*cobra.Command) {
	for _, cmd := range commands {
		cmd.GroupID = group
		root.AddCommand(cmd)
	}
}

// Main runs this process's command line and returns its exit status.
// The first interrupt cancels the command's context, and a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	results := &output{Writer: stdout}
	root.SetOut(results)
	root.SetErr(stderr)
	// cobra would add these two only after they could be prepared.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	var began bool
	prepare(root, args, &began)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil && results.err != nil {
		began, err = true, fmt.Errorf("the command worked, but its output is incomplete (%w). Check where that goes", results.err)
	}
	switch {
	case err == nil:
		return statusOK
	case !began, fault.KindOf(err) == fault.Invalid: // whether this process or the server found it so
		note(cmd, "%v\nRun `%s --help` for usage.", inFlagTerms(err), cmd.CommandPath())
		return statusWrongCall
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		note(cmd, "Interrupted.")
	default:
		note(cmd, "%v", err)
	}
	return statusFailed
}

// prepare makes every command note that it began, since any error before that is cobra refusing the call.
// It also makes an unknown subcommand or help topic an error, where cobra would print help and succeed.
func prepare(cmd *cobra.Command, line []string, began *bool) {
	if cmd.Args != nil {
		cmd.Args = explainArgs(cmd.Args)
	}
	switch run := cmd.RunE; {
	case run != nil:
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(refuseRepeats(cmd, line), refuseEmpty(cmd, args)); err != nil {
				return err
			}
			*began = true
			return run(cmd, args)
		}
	case cmd.HasParent() && cmd.HasSubCommands():
		cmd.Args, cmd.SuggestionsMinimumDistance = noUnknownCommand, 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	case cmd.Name() == "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args) // what it cannot find is in rest
			return noUnknownCommand(topic, rest)
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, line, began)
	}
}

// refuseRepeats goes over the command line again, since a flag keeps only its last value.
func refuseRepeats(cmd *cobra.Command, line []string) error {
	flags, seen := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError), map[string]bool{}
	flags.AddFlagSet(cmd.Flags())
	return flags.ParseAll(line, func(flag *pflag.Flag, _ string) error {
		if _, list := flag.Value.(pflag.SliceValue); seen[flag.Name] && !list {
			return wrongCall("--%s is given twice. Give it once", flag.Name)
		}
		seen[flag.Name] = true
		return nil
	})
}

// inFlagTerms words the refusal of a query parameter for someone who typed its flag.
func inFlagTerms(err error) error {
	if problem, ok := errors.AsType[*api.Problem](err); ok && len(problem.Errors) > 0 {
		if name, isParameter := strings.CutPrefix(problem.Errors[0].Location, "query."); isParameter {
			return wrongCall("--%s: %s", strings.ReplaceAll(name, "_", "-"), problem.Errors[0].Message)
		}
	}
	return err
}

// wrongCall is an error in how a command was called. It ends the command with status 2.
func wrongCall(format string, args ...any) error {
	return fault.Invalid.Errorf(format, args...)
}
