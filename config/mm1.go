package config

// MirrorMaker 1's flags and files.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MirrorMakerFlags lists MirrorMaker 1's flags that Flags does not.
func MirrorMakerFlags() []Flag {
	return []Flag{
		{Name: "consumer.config", Usage: "the source's client properties, as a `FILE`"},
		{Name: "producer.config", Usage: "the target's client properties, as a `FILE`"},
		{Name: "include", Usage: "topics to mirror, as a Java `PATTERN`; beats --whitelist"},
		{Name: "offset.commit.interval.ms", Usage: "commit to group.id at least every `N` milliseconds"},
		{Name: "abort.on.send.failure", Usage: "`BOOL`: with false, a record that the target refuses is skipped and counted"},
		{Name: "num.streams", Usage: "accepted; any `N` has no effect"},
		{Name: "num.producers", Usage: "accepted; any `N` has no effect"},
		{Name: "queue.size", Usage: "accepted; any `N` has no effect"},
		{Name: "message.handler", Usage: "refused: a Java `CLASS`"},
		{Name: "message.handler.args", Usage: "refused: a plug-in's `TEXT`"},
		{Name: "consumer.rebalance.listener", Usage: "refused: a Java `CLASS`"},
		{Name: "rebalance.listener.args", Usage: "refused: a plug-in's `TEXT`"},
	}
}

func (in Input) namesMM1() bool {
	return slices.ContainsFunc(MirrorMakerFlags(), func(f Flag) bool {
		_, given := in.Flags[f.Name]
		return given
	})
}

func checkMM1Flags(flags map[string]string) error {
	for _, name := range []string{"num.streams", "num.producers", "queue.size", "offset.commit.interval.ms"} {
		if n, err := strconv.Atoi(cmp.Or(flags[name], "1")); err != nil || n < 0 {
			return fmt.Errorf("--%s: %q is not a whole number", name, flags[name])
		}
	}

	switch abort := strings.ToLower(cmp.Or(flags["abort.on.send.failure"], "true")); {
	case flags["message.handler"]+flags["message.handler.args"] != "":
		return errors.New("--message.handler: Java plug-ins cannot run here; in YAML, `rename` renames topics, `blacklist` leaves some out and " +
			"`partitioning` chooses partitions. `mirrord check --print` with the other flags gives a file to start from")
	case flags["consumer.rebalance.listener"]+flags["rebalance.listener.args"] != "":
		return errors.New("--consumer.rebalance.listener: Java plug-ins cannot run here; `fleet` shares partitions among daemons, and `mirrord fleet status` shows who has which")
	case abort != "true" && abort != "false":
		return fmt.Errorf("--abort.on.send.failure: %q is not true or false", abort)
	case flags["consumer.config"] == "" || flags["producer.config"] == "" || flags["include"]+flags["whitelist"] == "":
		return errors.New("give --consumer.config, --producer.config, and --include or --whitelist")
	}

	return nil
}

func (t *tree) loadMM1(flags map[string]string) error {
	if err := checkMM1Flags(flags); err != nil {
		return err
	}

	consumer, err := t.openProperties(flags["consumer.config"])
	if err != nil {
		return fmt.Errorf("--consumer.config: %w", err)
	}

	producer, err := t.openProperties(flags["producer.config"])
	if err != nil {
		return fmt.Errorf("--producer.config: %w", err)
	}

	const place = "MirrorMaker 1's behaviour"
	m := t.root().key("mirrors").add()
	for key, text := range map[string]string{"source": "source", "targets": "target", "partitioning": "auto", "internal_topics": "true", "sync_settings": "off"} {
		m.key(key).set(text, place)
	}

	if flags["include"] != "" {
		m.key("whitelist").set(flags["include"], "--include")
	} else {
		m.key("whitelist").set(flags["whitelist"], "--whitelist")
	}

	if strings.EqualFold(flags["abort.on.send.failure"], "false") {
		m.key("on_refusal").set("skip", "--abort.on.send.failure")
	}
	if ms, err := strconv.Atoi(flags["offset.commit.interval.ms"]); err == nil && ms < 5000 {
		m.key("refresh_interval").set(fmt.Sprint(max(ms, 100), "ms"), "--offset.commit.interval.ms")
	}

	group := consumer.use("group.id")
	if group.text() == "" {
		return fmt.Errorf("%s has no group.id, which holds the mirror's committed offsets; set it", consumer.name)
	}

	group.copyTo(m.key("commit_group"))
	m.key("start").set("group:"+group.text(), group.at())
	m.key("start_otherwise").set("latest", place)
	readReset(consumer.use("auto.offset.reset"), m)
	readCodec(producer.client(), m)
	// MirrorMaker 1 replaces the consumer's client id, and quotas go by that.
	t.root().key("clusters").key("source").key("client_id").set(group.text()+"-0", group.at())
	for i, s := range []*propertiesFile{consumer, producer} {
		cluster := t.root().key("clusters").key([]string{"source", "target"}[i])
		s.client().describe(cluster)
		if !cluster.key("brokers").exists() {
			t.faults = append(t.faults, fmt.Errorf("%s has no bootstrap.servers; set it to the brokers, since ZooKeeper is not used", s.name))
		}
		s.close(func(p *property) {
			if slices.Contains(mirrorKeys, p.key) {
				p.ignore("it belongs to the other client")
			}
			s.judgeClientKey(p, p.key)
		})
	}

	return nil
}

func readReset(p *property, mirror value) {
	if reset := strings.ToLower(p.text()); reset != "" {
		mirror.key("start_otherwise").set(cmp.Or(map[string]string{"smallest": "earliest", "largest": "latest"}[reset], reset), p.at())
	}
}

// readCodec keeps the source's codec unless the file names one.
func readCodec(producer client, mirror value) {
	p := producer.use("compression.type", "compression.codec")
	p.copyTo(mirror.key("compression"))
	if level := producer.use("compression." + strings.ToLower(p.text()) + ".level"); !strings.HasPrefix(level.text(), "-") {
		level.copyTo(mirror.key("compression_level"))
	}
}
