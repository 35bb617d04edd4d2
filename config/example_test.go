package config_test

import (
	"fmt"
	"log"

	"mirrord/config"
	"mirrord/filter"
)

func ExampleLoad() {
	environment := map[string]string{"MIRRORD_WHITELIST": "orders", "MIRRORD_COMPRESSION": "lz4"}

	cfg, err := config.Load(config.Input{
		Flags:  map[string]string{"source": "east.example:9092", "target": "west.example:9092", "compression": "zstd"},
		Getenv: func(name string) string { return environment[name] },
	})
	if err != nil {
		log.Fatal(err)
	}

	m := cfg.Mirrors[0]
	fmt.Println(m.Topics.Whitelist, m.Compression.Codec, m.RefreshInterval)
	// Output: orders zstd 5s
}

func ExampleConfig_Resolved() {
	whitelist, err := filter.Compile("orders")
	if err != nil {
		log.Fatal(err)
	}

	cfg := &config.Config{
		Clusters: map[string]config.Cluster{
			"east": {Brokers: []string{"east.example:9092"}},
			"west": {Brokers: []string{"west.example:9092"}},
		},
		Mirrors: []config.Mirror{{Source: "east", Targets: []string{"west"}, Topics: filter.Topics{Whitelist: whitelist}}},
	}

	resolved, err := cfg.Resolved()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resolved.Spool.Dir, resolved.Memory>>20, "MiB")

	cfg.Mirrors[0].Targets = []string{"wext"}
	_, err = cfg.Resolved()
	fmt.Println(err)
	// Output:
	// mirrord-spool 256 MiB
	// config.Config: mirrors[0].targets: no cluster is named "wext"; did you mean "west"?
}
