package config

import (
	"crypto/tls"
	"reflect"
	"strings"
	"testing"
	"time"

	"mirrord/filter"
)

// minimalInCode says the same as the file minimal.
func minimalInCode(t *testing.T) *Config {
	t.Helper()
	whitelist, err := filter.Compile(`orders\..*`)
	if err != nil {
		t.Fatal(err)
	}

	return &Config{
		Clusters: map[string]Cluster{
			"east": {Brokers: []string{"e1:9092", "e2:9092"}},
			"west": {Brokers: []string{"w:9092"}},
		},
		Mirrors: []Mirror{{Source: "east", Targets: []string{"west"}, Topics: filter.Topics{Whitelist: whitelist}}},
	}
}

func mustResolve(t *testing.T, cfg *Config) *Config {
	t.Helper()
	resolved, err := cfg.Resolved()
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func TestAConfigBuiltInCodeGetsTheDefaultsOfAFile(t *testing.T) {
	text := strings.Replace(minimal, "  west:\n", "  west:\n    tls: {}\n    sasl: {mechanism: gssapi, principal: p, keytab: k}\n", 1)
	want := mustLoad(t, text+"http: {listen: off}\nheartbeats: [{source: east, target: west}]\nclasses: [{name: c, topics: x}]\n", Input{})
	want.tree = nil

	build := func() *Config {
		cfg := minimalInCode(t)
		cfg.Mirrors[0].Topics = want.Mirrors[0].Topics
		cfg.Clusters["west"] = Cluster{
			Brokers: []string{"w:9092"},
			TLS:     &TLS{},
			SASL:    &SASL{Mechanism: "gssapi", Username: "p", Keytab: "k"},
		}
		cfg.Heartbeats = []Heartbeat{{Source: "east", Target: "west"}}
		cfg.Classes = []Class{{Name: "c", Topics: want.Classes[0].Topics}}
		return cfg
	}

	cfg := build()
	if got := mustResolve(t, cfg); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if !reflect.DeepEqual(cfg, build()) {
		t.Errorf("the original has changed: %+v", cfg)
	}
}

func TestResolvingALoadedConfigChangesNothing(t *testing.T) {
	for name, in := range map[string]Input{
		"every key":     {Flags: map[string]string{"config": "testdata/full.yaml"}},
		"MirrorMaker 2": {Flags: map[string]string{"config": write(t, "mm2.properties", mm2File)}},
		"target alone":  {Flags: map[string]string{"target": "w:9092"}, Partial: true},
		"no cluster":    {Partial: true},
	} {
		loaded, err := Load(in)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}

		twice := mustResolve(t, mustResolve(t, loaded))
		if !reflect.DeepEqual(twice, loaded) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", name, twice, loaded)
		}
	}
}

func TestASecretInCodeIsNotAReference(t *testing.T) {
	const password = " ${env:NOT_SET} "
	cfg := minimalInCode(t)
	cfg.HTTP = HTTP{Username: "admin", Password: password}

	if got := mustResolve(t, cfg).HTTP.Password; got != password {
		t.Errorf("got %q", string(got))
	}
}

func TestFaultsInCodeAreNamedByTheirKey(t *testing.T) {
	west := func(cluster Cluster) func(*Config) {
		cluster.Brokers = []string{"w:9092"}
		return func(c *Config) { c.Clusters["west"] = cluster }
	}

	for want, spoil := range map[string]func(*Config){
		"config.Config: mirrors: needs at least one item": func(c *Config) { *c = Config{} },
		"memory: 1KiB is out of range":                    func(c *Config) { c.Memory = 1024 },
		"cleaner.threads: \"-1\" is not a whole number":   func(c *Config) { c.Cleaner.Threads = -1 },
		"clusters.west.brokers: is missing":               func(c *Config) { c.Clusters["west"] = Cluster{} },
		"clusters.../up: a cluster's name":                func(c *Config) { c.Clusters["../up"] = c.Clusters["west"] },
		"mirrors[0].source: no cluster is named":          func(c *Config) { delete(c.Clusters, "east") },
		"mirrors[0].whitelist: is missing":                func(c *Config) { c.Mirrors[0].Topics.Whitelist = nil },
		"mirrors[0].refresh_interval: 5ns is too short":   func(c *Config) { c.Mirrors[0].RefreshInterval = 5 },
		"mirrors[0].compression: \"zip\" is not one of":   func(c *Config) { c.Mirrors[0].Compression.Codec = "zip" },
		"mirrors[0].start: \"latest and group:g\" is not": func(c *Config) { c.Mirrors[0].Start = Start{Latest: true, Group: "g"} },
		"classes[0].max_age: removes records":             func(c *Config) { c.Classes = []Class{{MaxAge: time.Hour}} },
		"clusters.west.tls.protocols: names neither":      west(Cluster{TLS: &TLS{MaxVersion: tls.VersionTLS11}}),
		"clusters.west.sasl.mechanism: is missing":        west(Cluster{SASL: &SASL{Username: "u", Password: "hunter2"}}),
	} {
		cfg := minimalInCode(t)
		spoil(cfg)

		_, err := cfg.Resolved()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
