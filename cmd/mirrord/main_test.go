package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestExitCodesAndMessages(t *testing.T) {
	const closed = "127.0.0.1:1"
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"version", 0, "mirrord "},
		{"version --json", 0, `"version"`},
		{"rnu", exitUsage, "Did you mean this?\n\trun"},
		{"run --sauce x", exitUsage, "mirrord run --help"},
		{"run --source " + closed, exitUsage, "missing --target and --whitelist"},
		{"run --source e --target " + closed + " --whitelist x", exitUsage, `--source: "e" is not a broker address`},
		{"run --source " + closed + " --target " + closed + " --whitelist (\x1b[2J", exitUsage, "--whitelist: bad pattern"},
		{"run --config /no/such.yaml", exitUsage, "/no/such.yaml"},
		{"–consumer.config c —whitelist x", exitUsage, "long dash, as text copied from a web page often does; type two hyphens: --consumer.config"},
		{"--consumer.config c --producer.config p --whitelist x --message.handler com.example.Rename", exitUsage, "`rename` renames topics"},
		{"--consumer.config c --producer.config p --whitelist x --consumer.rebalance.listener com.example.L", exitUsage, "Java plug-ins"},
		{"--consumer.config c --whitelist x", exitUsage, "give --consumer.config, --producer.config"},
		{"--version", 0, "mirrord"},
		{"check --offline --source " + closed + " --target " + closed + " --whitelist x", 0, "0 errors"},
		{"check --source " + closed + " --target " + closed + " --whitelist x", exitNo, "error: TCP: source"},
		{"offsets", exitUsage, "needs a subcommand"},
		{"offsets translate --topic t --partition 0 --offset 1", exitUsage, "--target"},
		{"offsets translate --topic t --partition 0 --offset -1 --target " + closed, exitUsage, "negative"},
		{"offsets translate --topic t --partition 0 --offset 1 --target " + closed, exitCannotTell, "connection refused"},
	} {
		var out strings.Builder
		code := execute(t.Context(), strings.Fields(c.args), &out, &out)
		if code != c.code || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), "\x1b") {
			t.Errorf("%q: exit %d with %q", c.args, code, &out)
		}
	}
}

func TestEveryCommandAndFlagIsInTheManual(t *testing.T) {
	var manual []byte
	for _, page := range []string{"commands", "mirrormaker"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		if manual = append(manual, text...); err != nil {
			t.Fatal(err)
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && !strings.Contains(string(manual), cmd.CommandPath()) {
			t.Errorf("%s is not in the manual", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(string(manual), "--"+flag.Name) {
				t.Errorf("%s --%s is not in the manual", cmd.CommandPath(), flag.Name)
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot())
}
