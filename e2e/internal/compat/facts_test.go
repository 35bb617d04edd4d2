package compat

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mirrord/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantReport checks that a report mentions want or, if that is empty, that there is none.
func wantReport(t *testing.T, report []string, want string) {
	t.Helper()
	text := strings.Join(report, "\n")
	if !strings.Contains(text, want) || want == "" && text != "" {
		t.Errorf("the report is %q, want %q", text, want)
	}
}

// wantLost passes the release's facts through their text, as a pinned file does.
func wantLost(t *testing.T, release, current Facts, want string) {
	t.Helper()
	wantReport(t, ParseFacts(release.String()).Without(current), want)
}

// flagsOf describes a program with one subcommand, whose flags define adds.
func flagsOf(t *testing.T, subcommand string, define func(*pflag.FlagSet)) Facts {
	t.Helper()
	run := func(args ...string) (string, bool) {
		member := &cobra.Command{Use: subcommand, Run: func(*cobra.Command, []string) {}}
		define(member.Flags())
		root := &cobra.Command{Use: "mirrord", SilenceUsage: true}
		root.AddCommand(member)

		var output bytes.Buffer
		root.SetOut(&output)
		root.SetErr(&output)
		root.SetArgs(args)
		err := root.Execute()
		return output.String(), err == nil
	}

	facts, err := Flags(run, []string{"--old"})
	must(t, err)
	return facts
}

func TestAFlagThatIsGoneOrChangedIsReported(t *testing.T) {
	timeout := func(f *pflag.FlagSet) { f.Duration("timeout", time.Minute, "a `LIMIT`") }
	both := func(f *pflag.FlagSet) {
		timeout(f)
		f.Int32("old", 0, "")
		f.Lookup("old").Hidden = true
	}
	release := flagsOf(t, "wait", both)

	added := func(f *pflag.FlagSet) {
		both(f)
		f.Bool("json", false, "print JSON")
	}
	wantLost(t, release, flagsOf(t, "wait", added), "")
	wantLost(t, release, flagsOf(t, "await", both), "mirrord wait: is a command")
	wantLost(t, release, flagsOf(t, "wait", timeout), "mirrord wait --old: takes a 32-bit integer")

	retyped := func(f *pflag.FlagSet) { f.String("timeout", "1m0s", "a `LIMIT`") }
	wantLost(t, flagsOf(t, "wait", timeout), flagsOf(t, "wait", retyped), "--timeout: takes a duration")

	longer := func(f *pflag.FlagSet) { f.Duration("timeout", time.Hour, "a `LIMIT`") }
	wantLost(t, flagsOf(t, "wait", timeout), flagsOf(t, "wait", longer), `--timeout: default "1m0s"`)
}

func TestAKeyThatLosesItsEffectIsReported(t *testing.T) {
	loaded := func(password config.Secret, keys ...config.Key) Facts {
		cluster := config.Cluster{SASL: &config.SASL{Password: password}}
		return Config("a.yaml", &config.Config{Clusters: map[string]config.Cluster{"east": cluster}, Keys: keys})
	}
	used := config.Key{Name: "client.id"}
	ignored := config.Key{Name: "client.id", Ignored: "it has no effect"}

	wantLost(t, loaded("secret", ignored), loaded("secret", used), "")
	wantLost(t, loaded("secret", used), loaded("secret", ignored), "a.yaml: uses client.id")
	wantLost(t, loaded("secret"), loaded(""), `.Clusters[east].SASL.Password: "secret"`)
}

type lane[Lag any] struct {
	Lag   Lag    `json:"lag"`
	Cause string `json:"cause,omitempty"`
}

func TestAJSONFieldThatIsGoneOrChangedIsReported(t *testing.T) {
	type wider struct {
		lane[int64]
		Topic string `json:"topic"`
	}
	type narrower struct {
		Lag int64 `json:"lag"`
	}
	release := JSONFields[[]lane[int64]]("status")

	wantLost(t, release, JSONFields[[]wider]("status"), "")
	wantLost(t, release, JSONFields[[]narrower]("status"), "status $[].cause: string or absent")
	wantLost(t, release, JSONFields[[]lane[string]]("status"), "status $[].lag: integer")
	wantLost(t, release, JSONFields[[]lane[*int64]]("status"), "status $[].lag: integer")
}

func TestAnAnswerThatIsNotOfItsTypeIsReported(t *testing.T) {
	for answer, want := range map[string]string{
		`[{"lag": 1, "topic": "new"}]`: "",
		`[{"behind": 1}]`:              "$[].lag",
		`[{"lag": "1"}]`:               "cannot unmarshal",
		`[]`:                           "shows no field",
	} {
		var report []string
		err := CheckAnswer[[]lane[int64]](answer)
		if err != nil {
			report = append(report, err.Error())
		}
		wantReport(t, report, want)
	}
}

func TestAMetricThatIsGoneOrChangedIsReported(t *testing.T) {
	const scrape = "# TYPE mirrord_lag gauge\nmirrord_lag{topic=\"a\"} 1\n"
	const fact = "mirrord_lag: gauge [topic]"
	metrics := func(text string) Facts {
		facts, err := Metrics(text)
		must(t, err)
		return facts
	}
	release := metrics(scrape)

	wantLost(t, release, metrics(scrape+"mirrord_new 1\n"), "")
	wantLost(t, release, metrics(strings.ReplaceAll(scrape, "lag", "delay")), fact)
	wantLost(t, release, metrics(strings.ReplaceAll(scrape, "gauge", "counter")), fact)
	wantLost(t, release, metrics(strings.ReplaceAll(scrape, "topic", "name")), fact)
}

func TestARouteThatIsGoneIsReported(t *testing.T) {
	serving := func(paths ...string) Facts {
		mux := http.NewServeMux()
		for _, path := range paths {
			mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
		}
		server := httptest.NewServer(mux)
		defer server.Close()

		facts, err := Routes(t.Context(), server.Client(), server.URL, []Route{{Method: http.MethodGet, Path: "/healthz"}})
		must(t, err)
		return facts
	}

	wantLost(t, serving("/healthz"), serving("/healthz", "/livez"), "")
	wantLost(t, serving("/healthz"), serving("/livez"), "GET /healthz: status 200")
}

func TestAVariableThatSetsNothingIsReported(t *testing.T) {
	printing := func(printed string) Facts {
		facts, err := Variables([]string{"MIRRORD_SPOOL_DIR=other"}, printed)
		must(t, err)
		return facts
	}
	release := printing("spool: {dir: other}")

	wantLost(t, release, printing("{fleet: blue, spool: {dir: other}}"), "")
	wantLost(t, release, printing("spool: {dir: default}"), "MIRRORD_SPOOL_DIR: sets spool.dir")
}
