package e2e

// The parts of the interface that need no broker: Go names, flags, keys and variables.

import (
	"os"
	"path/filepath"
	"testing"

	"mirrord/config"
	"mirrord/e2e/internal/compat"
	"mirrord/e2e/internal/daemon"
)

const configsDir = "testdata/configs/"

func TestCompatGoAPI(t *testing.T) {
	t.Parallel()
	const module, file = "..", "go-api.txt"
	current, err := compat.GoAPI(module)
	check(t, err)
	if *pinName != "" {
		pin(t, file, current)
		return
	}

	eachRelease(t, func(t *testing.T, dir string) {
		release, err := os.ReadFile(filepath.Join(dir, file))
		check(t, err)
		breaking, err := compat.BreakingChanges(module, string(release), current)
		check(t, err)
		for _, change := range breaking {
			t.Error(change)
		}
	})
}

// runWith gives the program with no variable but the given ones.
func runWith(t *testing.T, variables ...string) compat.Program {
	return func(args ...string) (string, bool) {
		cmd := daemon.Command(t.Context(), program, args...)
		cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, variables...)
		output, err := cmd.CombinedOutput()
		return string(output), err == nil
	}
}

func TestCompatFlags(t *testing.T) {
	t.Parallel()
	// MirrorMaker 1's flags work on commands whose help leaves them out.
	hidden := []string{"--new.consumer"}
	for _, flag := range config.MirrorMakerFlags() {
		hidden = append(hidden, "--"+flag.Name)
	}

	facts, err := compat.Flags(runWith(t), hidden)
	check(t, err)
	holdFacts(t, "flags.txt", facts)
}

func TestCompatConfigKeys(t *testing.T) {
	t.Parallel()
	environment := map[string]string{
		"HOME":           "/home/mirror",
		"KAFKA_PASSWORD": "from-a-variable",
		"KRB5_CONFIG":    "from-a-variable.conf",
	}
	inputs := map[string]map[string]string{
		"least.yaml":     {"config": configsDir + "least.yaml"},
		"every-key.yaml": {"config": configsDir + "every-key.yaml"},
		"clients.yaml":   {"config": configsDir + "clients.yaml"},
		"mm2.properties": {"config": configsDir + "mm2.properties"},
		"mm1": {
			"consumer.config":           configsDir + "mm1-consumer.properties",
			"producer.config":           configsDir + "mm1-producer.properties",
			"include":                   "orders",
			"abort.on.send.failure":     "false",
			"offset.commit.interval.ms": "700",
		},
	}

	var facts compat.Facts
	load := func(name string, flags map[string]string) {
		getenv := func(variable string) string { return environment[variable] }
		cfg, err := config.Load(config.Input{Flags: flags, Getenv: getenv})
		check(t, err)
		facts = append(facts, compat.Config(name, cfg)...)
	}
	for name, flags := range inputs {
		load(name, flags)
	}

	// These options would apply to every client file, so they are tried apart.
	environment["KAFKA_OPTS"] = "-Djavax.net.ssl.trustStore=jvm.jks -Djavax.net.ssl.trustStorePassword=for-the-jvm " +
		"-Djava.security.krb5.conf=jvm-krb5.conf -Djava.security.auth.login.config=" + configsDir + "jaas.conf"
	load("jvm.yaml", map[string]string{"config": configsDir + "jvm.yaml"})

	holdFacts(t, "config.txt", facts)
}

// Each variable is tried through the binary, which must print a configuration that has its value.
func TestCompatVariables(t *testing.T) {
	t.Parallel()
	const file = "MIRRORD_CONFIG=" + configsDir + "plain.yaml"
	settings := []string{
		"MIRRORD_SOURCE=other-east:9092",
		"MIRRORD_TARGET=other-west:9092",
		"MIRRORD_WHITELIST=payments",
		"MIRRORD_BLACKLIST=tests",
		"MIRRORD_GROUPS=billing",
		"MIRRORD_COMPRESSION=zstd",
		"MIRRORD_FLEET=blue",
		"MIRRORD_SPOOL_DIR=other-spool",
		"MIRRORD_LISTEN=127.0.0.1:9000",
	}
	printed, ok := runWith(t, append(settings, file)...)("check", "--print", "--json")
	if !ok {
		t.Fatal(printed)
	}

	facts, err := compat.Variables(settings, decode[printedConfig](t, printed).YAML)
	check(t, err)
	holdFacts(t, "variables.txt", facts)
}
