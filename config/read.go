package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"mirrord/filter"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	maxSize         = 1 << 50
	maxClusterBytes = 64 // in a cluster's name
)

// readConfig builds the configuration. If sketchy, clusters may lack brokers.
func readConfig(root value, sketchy bool) *Config {
	cfg := &Config{
		Clusters: map[string]Cluster{},
		Memory:   root.key("memory").size(256*mib, 64*mib, maxSize),
		HTTP:     readHTTP(root.key("http")),
		Metrics:  readMetrics(root.key("metrics")),
		Spool:    readSpool(root.key("spool")),
		Cleaner:  readCleaner(root.key("cleaner")),
		tree:     root.tree,
	}
	cfg.Fleet, cfg.FleetGrace = root.key("fleet").textOr(""), root.key("fleet_grace").duration(10*time.Second, 6*time.Second)
	if cfg.Fleet != "" && (filter.CheckName(cfg.Fleet) != nil || len(cfg.Fleet) > maxClusterBytes) {
		root.key("fleet").fail("use up to 64 letters, digits, '.', '_' and '-'")
	} else if cfg.FleetGrace > 30*time.Minute {
		root.key("fleet_grace").fail("is over 30m, the longest session that a broker allows by default")
	}
	cfg.Classes = readClasses(root.key("classes"), cfg.Spool.Dir)
	for _, name := range root.key("clusters").keys() {
		if !root.key("clusters").isList() {
			cfg.Clusters[name] = readCluster(root.key("clusters").key(name), name)
		}
	}
	for _, v := range root.key("mirrors").items() {
		cfg.Mirrors = append(cfg.Mirrors, readMirror(v))
		if !sketchy {
			checkClusters(v, cfg.Mirrors[len(cfg.Mirrors)-1], cfg.Clusters)
		}
	}
	for _, v := range root.key("heartbeats").items() {
		h := Heartbeat{v.key("source").required("east").textOr(""), v.key("target").required("west").textOr(""), v.key("interval").duration(time.Second, 100*time.Millisecond)}
		if _, known := cfg.Clusters[h.Target]; !known {
			v.key("target").fail(fmt.Sprintf("no cluster is named %q", h.Target))
		}
		cfg.Heartbeats = append(cfg.Heartbeats, h)
	}
	if len(cfg.Mirrors) == 0 && len(root.tree.faults) == 0 {
		root.key("mirrors").fail("needs at least one item, with source, targets and whitelist")
	}
	return cfg
}

func readSpool(v value) Spool {
	return Spool{
		Dir:          v.key("dir").textOr("mirrord-spool"),
		MaxBytes:     v.key("max_bytes").size(100*gib, 16*mib, maxSize),
		SegmentBytes: v.key("segment_bytes").size(128*mib, 4*kib, gib),

		RetentionCheckInterval: v.key("retention_check_interval").duration(30*time.Second, 100*time.Millisecond),
	}
}

func readCluster(v value, name string) Cluster {
	if filter.CheckName(name) != nil || len(name) > maxClusterBytes || name[0] == '.' || name == "format" || name == "lock" {
		v.fail("a cluster's name also names its spool folder: use up to 64 letters, digits, '.', '_' and '-', other than format and lock")
	}
	brokers := v.key("brokers").required("[kafka-1:9092]")
	cluster := Cluster{ClientID: v.key("client_id").textOr(""), Rack: v.key("rack").textOr(""), TLS: readTLS(v.key("tls")), SASL: readSASL(v.key("sasl"))}
	for _, addr := range brokers.words() {
		// As in Java, a listener's name before the address decides nothing.
		if scheme, rest, ok := strings.Cut(strings.ToUpper(addr), "://"); ok && !strings.Contains(rest, "@") {
			if addr = addr[strings.Index(addr, "://")+3:]; strings.Contains(scheme, "SSL") && cluster.TLS == nil || strings.Contains(scheme, "SASL") && cluster.SASL == nil {
				brokers.fail("names a secured listener, which does not switch security on; set tls and sasl, or security.protocol")
			}
		}
		if host, ok := splitAddress(addr); !ok || host == "" || strings.Contains(addr, "@") {
			// Whatever precedes an @ may be a password.
			brokers.fail(fmt.Sprintf("%q is not a broker address; write HOST:PORT, like kafka-1:9092", addr[strings.LastIndex(addr, "@")+1:]))
		}
		cluster.Brokers = append(cluster.Brokers, addr)
	}
	if text, _ := brokers.scalar(); text != "" && len(cluster.Brokers) == 0 {
		brokers.fail("names no broker; write HOST:PORT, like kafka-1:9092")
	}
	return cluster
}

func splitAddress(addr string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return host, err == nil
}

func readMirror(v value) Mirror {
	m := Mirror{
		Source:  v.key("source").required("east").textOr(""),
		Targets: v.key("targets").required("[west]").words(),
		Topics: filter.Topics{
			Whitelist: v.key("whitelist").required(`'orders\..*'`).pattern(),
			Blacklist: v.key("blacklist").pattern(),
			Internal:  v.key("internal_topics").boolean(false),
		},
		Groups:          v.key("groups").pattern(),
		Rename:          filter.Rename(v.key("rename").textOr("{topic}")),
		Start:           readStart(v.key("start")),
		Compression:     cmp.Or(readCompression(v), Compression{Codec: "keep"}),
		MaxBandwidth:    v.key("max_bandwidth").size(0, 16*kib, maxSize),
		HaltOnLoss:      v.key("on_loss").choice("continue", "halt") == "halt",
		RefreshInterval: v.key("refresh_interval").duration(5*time.Second, 100*time.Millisecond),

		GroupsBlacklist:   v.key("groups_blacklist").pattern(),
		SaveGroupsOnly:    !v.key("move_groups").boolean(true),
		CommitGroup:       v.key("commit_group").textOr(""),
		Partitioning:      Partitioning(v.key("partitioning").exception("preserve", "key", "auto")),
		SkipRefused:       v.key("on_refusal").choice("block", "skip") == "skip",
		ForwardCopies:     v.key("forward_copies").boolean(false),
		SyncSettings:      SettingsSync(v.key("sync_settings").exception("follow", "overwrite", "off")),
		ExcludeSettings:   v.key("exclude_settings").pattern(),
		SyncACLs:          v.key("sync_acls").boolean(false),
		ReplicationFactor: int16(v.key("replication_factor").integer(0, 1, 1000)),
	}
	m.MM2 = readMM2(v.key("mm2"), m.Source)
	if m.Start.Otherwise = v.key("start_otherwise").exception("earliest", "latest", "none"); m.Start.Otherwise != "" && m.Start.Group == "" && !m.Start.MM2 {
		v.key("start_otherwise").fail("needs start: mm2 or group:NAME")
	}
	if m.CommitGroup != "" && len(m.Targets) > 1 {
		v.key("commit_group").fail("holds one target's positions; give each target a mirror and a group of its own")
	}
	if _, err := m.Rename.Apply("source", "topic"); err != nil {
		v.key("rename").fail(err.Error() + ", with the placeholders {source} and {topic}")
	}
	return m
}

func readMM2(v value, source string) MM2 {
	return MM2{
		Alias: strings.Trim(v.key("alias").textOr(source), `"`), Group: v.key("group").textOr(source + "-mm2"), EmitCheckpoints: v.key("emit_checkpoints").boolean(false),
		OffsetsTopic:     v.key("offsets_topic").textOr("mm2-offsets." + source + ".internal"),
		CheckpointsTopic: v.key("checkpoints_topic").textOr(source + ".checkpoints.internal"),
	}
}

func checkClusters(v value, m Mirror, clusters map[string]Cluster) {
	check := func(at value, name string) {
		if _, ok := clusters[name]; ok || name == "" {
			return
		}
		hint := "; add it under clusters"
		if len(clusters) > 0 {
			hint = suggest(name, slices.Sorted(maps.Keys(clusters)))
		}
		at.fail(fmt.Sprintf("no cluster is named %q%s", name, hint))
	}
	check(v.key("source"), m.Source)
	for i, target := range m.Targets {
		check(v.key("targets"), target)
		if slices.Contains(m.Targets[:i], target) {
			v.key("targets").fail(fmt.Sprintf("%q is listed twice", target))
		}
		if target == m.Source && m.Rename == "{topic}" {
			v.key("targets").fail(fmt.Sprintf("%q is also the source, so each topic would be copied into itself; set rename", target))
		}
	}
}

func readStart(v value) Start {
	text := v.textOr("earliest")
	kind, group, _ := strings.Cut(text, ":")
	switch kind, group = strings.ToLower(kind), strings.TrimSpace(group); {
	case strings.EqualFold(text, "earliest"):
		return Start{}
	case strings.EqualFold(text, "latest"):
		return Start{Latest: true}
	case strings.EqualFold(text, "mm2"):
		return Start{MM2: true}
	case kind == "group" && group != "":
		return Start{Group: group}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil && t.Unix() >= 0 {
			return Start{Time: t}
		}
	}
	v.fail(fmt.Sprintf("%q is not earliest, latest, mm2, group:NAME or a time with its zone, like 2026-01-31T08:00:00Z", text))
	return Start{}
}
