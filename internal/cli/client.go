package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kalends/kalends/internal/api"
	"github.com/kalends/kalends/internal/chrono"
	"github.com/kalends/kalends/internal/ops"
)

// client returns a client of the server that the environment names.
func client() *api.Client {
	return &api.Client{
		URL:   cmp.Or(os.Getenv("KALENDS_URL"), api.DefaultURL),
		Token: cmp.Or(os.Getenv("KALENDS_TOKEN"), os.Getenv("KALENDS_READ_TOKEN")),
	}
}

// timeValue is a time flag. Its spelling is checked here, so that a slip is a wrong call,
// but the server gives it its meaning, in the target's zone.
type timeValue struct{ text *string }

func (v timeValue) Set(text string) error {
	*v.text = text
	_, err := chrono.ParseTime(text, time.UTC, 0)
	return err
}

func (v timeValue) String() string { return *v.text }
func (v timeValue) Type() string   { return "TIME" }

func timeFlag(cmd *cobra.Command, text *string, name, usage string) {
	cmd.Flags().Var(timeValue{text}, name, usage)
}

// rangeFlags adds --from and --to.
func rangeFlags(cmd *cobra.Command, r *ops.Range) {
	timeFlag(cmd, &r.From, "from", "start: RFC 3339, a date, a month, now or -7d, in the target's time zone")
	timeFlag(cmd, &r.To, "to", "end, which is exclusive")
}

// yesFlag adds --yes, which confirm reads.
func yesFlag(cmd *cobra.Command) { cmd.Flags().BoolP("yes", "y", false, "do not ask first") }

// confirm returns nil if --yes was given or the user agrees. what is a clause such as `delete archive "meters"`.
func confirm(cmd *cobra.Command, what string) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	if !isTerminal(cmd.InOrStdin()) {
		return fmt.Errorf("this would %s. Nothing was changed. Add --yes to go ahead", what)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "This will %s. Go ahead? [y/N] ", what)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("not confirmed, so nothing was changed")
}

// isTerminal takes a command's input or output.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) //nolint:gosec // a descriptor is small
}
