package config

// MirrorMaker 2's file: its clusters, its scopes and the account of its keys.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// harmlessMM2 is about Connect's workers, or about work that mirrord does exactly.
var harmlessMM2 = strings.Fields(`
	name connector.class tasks.max tasks.max.enforce offset.lag.max emit.offset-syncs.enabled offset-syncs.topic.location offset-syncs.topic.replication.factor
	checkpoints.topic.replication.factor heartbeats.topic.replication.factor use.incremental.alter.configs consumer.poll.timeout.ms
	admin.timeout.ms exactly.once.source.support exactly.once.support transaction.boundary dedicated.mode.enable.internal.rest listeners
	rest.port rest.host.name rest.advertised.host.name rest.advertised.port rest.advertised.listener plugin.path plugin.discovery
	offset.flush.interval.ms offset.flush.timeout.ms scheduled.rebalance.max.delay.ms offset.storage.replication.factor
	config.storage.replication.factor status.storage.replication.factor offset.storage.partitions status.storage.partitions
	config.storage.topic status.storage.topic task.shutdown.graceful.timeout.ms worker.sync.timeout.ms worker.unsync.backoff.ms
	rebalance.timeout.ms connect.protocol key.converter.schemas.enable value.converter.schemas.enable add.source.alias.to.metrics
	metric.names.formats errors.log.enable errors.log.include.messages errors.tolerance errors.retry.timeout errors.retry.delay.max.ms
	connector.client.config.override.policy topic.creation.enable topic.tracking.enable`)

var workerPrefixes = strings.Fields(`offset.storage. config.storage. status.storage. internal.key.converter internal.value.converter
	config.action.reload config.providers listeners. inter.worker. rest. access.control. admin.listeners`)

// pluginsMM2 gives the one class, or value, that each key may have, and what to do instead.
var pluginsMM2 = map[string][2]string{
	"topic.filter.class":           {".DefaultTopicFilter", "is a Java plug-in; use topics and topics.exclude"},
	"group.filter.class":           {".DefaultGroupFilter", "is a Java plug-in; use groups and groups.exclude"},
	"config.property.filter.class": {".DefaultConfigPropertyFilter", "is a Java plug-in; use config.properties.exclude"},
	"forwarding.admin.class":       {".ForwardingAdmin", "is a Java plug-in; create the topics beforehand, and set sync.topic.configs.enabled=false"},
	"key.converter":                {".ByteArrayConverter", "would change records, and mirrord copies bytes"},
	"value.converter":              {".ByteArrayConverter", "would change records, and mirrord copies bytes"},
	"header.converter":             {".ByteArrayConverter", "would change records, and mirrord copies bytes"},
	"transforms":                   {"\n", "are Java plug-ins; in YAML, `rename` renames topics, and records are never changed"},
	"use.defaults.from":            {"target", "only the configs set on a topic are copied; set the others with a class's target_configs"},
	"refresh.topics.enabled":       {"true", "new topics are always found; list the topics by name to keep others out"},
	"refresh.groups.enabled":       {"true", "new groups are always found; list the groups by name to keep others out"},
}

// mm2 is one file being read.
type mm2 struct {
	*propertiesFile
	aliases []string
	live    map[[2]string]bool // the flows that run
	asked   map[string]bool    // the flow keys that are understood
}

func (t *tree) loadMM2(name string, data []byte, targets []string) error {
	s, err := t.newProperties(name, data)
	if err != nil {
		return err
	}

	f := &mm2{propertiesFile: s, aliases: splitList(s.use("clusters").text()), asked: map[string]bool{"clusters": true}, live: map[[2]string]bool{}}
	if len(f.aliases) < 2 || len(f.aliases) > 50 {
		return fmt.Errorf("%s needs 2 to 50 aliases, like clusters = east, west; a client's file goes in --consumer.config or a cluster's `properties`", name)
	}

	if strings.ContainsAny(strings.Join(f.aliases, ""), `"'`) {
		return fmt.Errorf("%s: clusters: quotes are part of a value in a properties file; remove them", name)
	}
	targets = splitList(strings.Join(targets, ","))
	for _, target := range targets {
		if !slices.Contains(f.aliases, target) {
			return fmt.Errorf("--clusters: %s has no cluster %q%s", name, target, suggest(target, f.aliases))
		}
	}

	t.places[""] = name
	used := map[string]bool{}
	for _, source := range f.aliases {
		for _, target := range f.aliases {
			if source != target && (len(targets) == 0 || slices.Contains(targets, target)) {
				flow{mm2: f, source: source, target: target}.read(used)
			}
		}
	}

	for _, alias := range slices.Sorted(maps.Keys(used)) {
		cluster := t.root().key("clusters").key(alias)
		f.clientOf(alias).describe(cluster)
		if !cluster.key("brokers").exists() {
			t.faults = append(t.faults, fmt.Errorf("%s has no %s.bootstrap.servers; set it", name, alias))
		}
	}

	s.close(func(p *property) { f.judge(p, used) })
	if !t.root().key("mirrors").exists() {
		return fmt.Errorf("%s enables no flow (into those that --clusters names); add a line like %s->%s.enabled = true", name, f.aliases[0], f.aliases[1])
	}

	return nil
}

// scope is where a key applies.
type scope struct {
	source, target string // of a flow
	cluster        string
	client         string // consumer, producer or admin, or cluster for them all
	key            string
}

func (f *mm2) scopeOf(key string) (s scope) {
	longest := 0
	for _, a := range f.aliases {
		if strings.HasPrefix(key, a+".") && len(a)+1 > longest {
			s, longest = scope{cluster: a}, len(a)+1
		}
		for _, b := range f.aliases {
			if prefix := a + "->" + b + "."; strings.HasPrefix(key, prefix) {
				s, longest = scope{source: a, target: b}, len(prefix)
			}
		}
	}

	s.key = key[longest:]
	if s.key == "consumer.poll.timeout.ms" || s.key == "admin.timeout.ms" || strings.HasSuffix(s.key, ".cluster.alias") {
		return s
	}

	// The first match wins, so longer prefixes come first.
	for _, c := range []struct{ prefix, client, cluster string }{
		{prefix: "source.cluster.", client: "cluster", cluster: s.source},
		{prefix: "target.cluster.", client: "cluster", cluster: s.target},
		{prefix: "source.consumer.", client: "consumer", cluster: s.source},
		{prefix: "source.producer.", client: "producer", cluster: s.source},
		{prefix: "source.admin.", client: "admin", cluster: s.source},
		{prefix: "target.consumer.", client: "consumer", cluster: s.target},
		{prefix: "target.producer.", client: "producer", cluster: s.target},
		{prefix: "target.admin.", client: "admin", cluster: s.target},
		{prefix: "producer.override.", client: "producer", cluster: s.target},
		{prefix: "consumer.override.", client: "consumer", cluster: s.source},
		{prefix: "consumer.", client: "consumer", cluster: s.source},
		{prefix: "producer.", client: "producer", cluster: s.target},
		{prefix: "admin.", client: "admin", cluster: s.target},
	} {
		if rest, ok := strings.CutPrefix(s.key, c.prefix); ok {
			s.key = rest
			s.client = c.client
			s.cluster = cmp.Or(c.cluster, s.cluster)
			break
		}
	}

	return s
}

func identifies(key string) bool {
	return strings.HasPrefix(key, "ssl.") || strings.HasPrefix(key, "sasl.") || key == "security.protocol" || strings.HasPrefix(key, "bootstrap")
}

// clientOf merges a cluster's scopes. Narrower wins, but its clients must agree on who they are.
func (f *mm2) clientOf(alias string) client {
	layers := map[string]map[string]*property{} // by scope and key
	for _, p := range f.all {
		s := f.scopeOf(p.key)
		layer := cmp.Or(s.client, "alias")
		if s == (scope{key: p.key}) {
			layer = "bare"
		} else if s.cluster != alias || s.source != "" && !f.live[[2]string{s.source, s.target}] {
			continue
		}
		if layers[s.key] == nil {
			layers[s.key] = map[string]*property{}
		}
		f.agree(s.key, p, layers[s.key][layer])
		layers[s.key][layer] = p
	}

	c := f.emptyClient()
	for key, in := range layers {
		if !identifies(key) && !strings.HasPrefix(key, "client.") {
			continue
		}
		for _, kind := range []string{"consumer", "producer", "admin"} {
			if p := cmp.Or(in[kind], in["cluster"], in["alias"], in["bare"]); c.props[key] == nil {
				c.props[key] = p
			} else if p != nil && p != c.props[key] {
				f.agree(key, p, c.props[key])
				p.ignore("another scope says the same")
			}
		}
	}

	return c
}

func (f *mm2) agree(key string, p, other *property) {
	if other != nil && identifies(key) && other.text() != p.text() {
		f.refuse(p, "differs from "+other.key+", and mirrord has one identity on each cluster; keep one")
	}
}

// misplaced reports a key about security, names or content that MirrorMaker 2 drops
// where it stands, unless a key in the right place says the same.
func (f *mm2) misplaced(p *property, s scope) bool {
	chooses := slices.ContainsFunc([]string{"topics", "groups", "replication.policy."}, func(prefix string) bool { return strings.HasPrefix(s.key, prefix) })
	stray := identifies(s.key) && s.cluster == "" && s != scope{key: p.key} || chooses && s.cluster != ""
	return stray && !slices.ContainsFunc(f.all, func(other *property) bool {
		return other.settled && other.ignored == "" && f.scopeOf(other.key).key == s.key && other.text() == p.text()
	})
}

// judge settles a key that no flow and no cluster has used.
func (f *mm2) judge(p *property, used map[string]bool) {
	s := f.scopeOf(p.key)
	plugin, isPlugin := pluginsMM2[s.key]
	known := knownClientKeys()
	switch {
	case strings.Contains(s.key, "->"):
		f.refuse(p, "names a flow between clusters that `clusters` does not list; aliases are case-sensitive")
	case s.cluster != "" && !used[s.cluster] || s.source != "" && !f.live[[2]string{s.source, s.target}]:
		p.ignore("its cluster or flow is not in use")
	case f.misplaced(p, s):
		f.refuse(p, "has no effect where it stands; a security key takes an alias before it, and a choice of topics, groups or names a flow")
	case strings.HasSuffix(s.key, ".bootstrap.servers"):
		p.ignore("`clusters` does not list that alias")
	case s.client != "" && s.cluster == "":
		p.ignore("MirrorMaker 2 drops a client's key that has no cluster before it")
	case isPlugin && p.text() != "" && !strings.HasSuffix(strings.ToLower(p.text()), strings.ToLower(plugin[0])):
		f.refuse(p, plugin[1])
	case isPlugin:
		p.ignore("mirrord works that way")
	case slices.Contains(harmlessMM2, s.key) || hasAnyPrefix(s.key, workerPrefixes):
		p.ignore("it tunes Kafka Connect")
	case f.asked[s.key] || slices.Contains(mirrorKeys, s.key) || slices.Contains(known, s.key) && (identifies(s.key) || strings.HasPrefix(s.key, "client.")) && restricted[s.key].remedy == "":
		p.ignore("a narrower key overrides it, or it has no effect in this scope")
	case slices.Contains(known, s.key):
		f.judgeClientKey(p, s.key)
	default:
		f.judgeUnknown(p, s.key, slices.Concat(known, harmlessMM2, slices.Collect(maps.Keys(f.asked)), slices.Collect(maps.Keys(pluginsMM2))))
	}
}
