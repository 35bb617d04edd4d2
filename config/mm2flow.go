package config

// One MirrorMaker 2 flow, as mirrors.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mirrord/filter"
)

const mm2Default = "MirrorMaker 2's default"

type flow struct {
	*mm2
	source, target string
}

// get gives the flow's value of a key, or of an older name for it.
func (f flow) get(keys ...string) *property {
	var scoped []string
	for _, key := range keys {
		f.asked[key] = true
		scoped = append(scoped, f.source+"->"+f.target+"."+key)
	}
	if p := f.use(scoped...); p != nil {
		return p
	}
	return f.use(keys...)
}

func (f flow) getOr(key, fallback string) string {
	if p := f.get(key); p != nil {
		return p.text()
	}
	return fallback
}

// seconds reads an activity's interval, which is 0 if it is switched off.
func (f flow) seconds(activity string, on bool, fallback int) int {
	p := f.get(activity + ".interval.seconds")
	n, err := strconv.Atoi(cmp.Or(p.text(), strconv.Itoa(fallback)))
	if err != nil {
		f.refuse(p, fmt.Sprintf("%.60q is not a number of seconds (a remark needs a line of its own)", p.text()))
	}

	if strings.HasPrefix(activity, "refresh.") {
		if n < 0 {
			f.refuse(p, pluginsMM2[activity+".enabled"][1])
		}
		return max(n, 1)
	} else if !f.yes(f.get(activity+".enabled"), on) || n < 0 {
		return 0
	}

	return max(n, 1)
}

func (f flow) read(used map[string]bool) {
	if every := f.seconds("emit.heartbeats", true, 1); every > 0 {
		h := f.tree.root().key("heartbeats").add()
		for key, text := range map[string]string{"source": f.source, "target": f.target, "interval": fmt.Sprint(every, "s")} {
			h.key(key).set(text, f.name)
		}
		used[f.target] = true
	}

	f.asked["enabled"] = true
	if !f.yes(f.use(f.source+"->"+f.target+".enabled"), false) {
		return
	}

	used[f.source] = true
	used[f.target] = true
	f.live[[2]string{f.source, f.target}] = true

	n := f.naming()
	topics, place := f.pattern(".*", "topics")
	excluded, _ := f.pattern(`mm2.*\.internal,.*\.replica,__.*`, "topics.exclude", "topics.blacklist")
	always := []string{`\..*`, `mm2.*` + n.internal + `internal`, `.*` + n.internal + `checkpoints` + n.internal + `internal`}
	heartbeats := `(?:.*` + n.separator + `)?heartbeats`
	if n.separator == "" {
		heartbeats = "heartbeats"
	}

	if topics != "" && !n.identity {
		f.mirror(n, n.prefixed, topics, place, append(always, excluded, n.loop)...)
	} else if topics != "" {
		// The identity policy still prefixes whatever looks like heartbeats.
		f.mirror(n, "{topic}", topics, place, append(always, excluded, ".*heartbeats")...)
		f.mirror(n, n.prefixed, "(?=.*heartbeats$)(?:"+topics+")", place, append(always, excluded, n.loop)...)
	}

	if f.yes(f.get("heartbeats.replication.enabled"), true) && n.prefixed != "{topic}" {
		f.mirror(n, n.prefixed, heartbeats, mm2Default, append(always, n.loop)...)
	}
}

// naming is a replication policy. Its separators and loop are patterns.
type naming struct {
	identity                  bool
	alias, prefixed           string
	separator, internal, loop string
	checkpoints               string
}

func (f flow) naming() (n naming) {
	p := f.get("replication.policy.class")
	switch class := p.text(); class[strings.LastIndex(class, ".")+1:] {
	case "", "DefaultReplicationPolicy":
	case "IdentityReplicationPolicy", "LegacyReplicationPolicy", "CustomMM2ReplicationPolicy":
		n.identity = true
	default:
		f.refuse(p, "is a Java plug-in; use DefaultReplicationPolicy or IdentityReplicationPolicy, or `rename` in YAML")
	}

	separator, internal := f.getOr("replication.policy.separator", "."), "."
	if f.yes(f.get("replication.policy.internal.topic.separator.enabled"), true) {
		internal = separator
	}

	n.alias = f.getOr("source.cluster.alias", f.source)
	n.separator = regexp.QuoteMeta(separator)
	n.internal = regexp.QuoteMeta(internal)
	n.prefixed = n.alias + separator + "{topic}"
	n.checkpoints = n.alias + internal + "checkpoints" + internal + "internal"
	if n.alias == f.source {
		n.prefixed = "{source}" + separator + "{topic}"
	}

	if target := f.getOr("target.cluster.alias", f.target); separator != "" && target != "" {
		n.loop = `(?:.*` + n.separator + `)?` + regexp.QuoteMeta(target) + n.separator + `.+`
	}
	return n
}

var listComma = regexp.MustCompile(`\s*,\s*`)

// pattern reads a list of patterns. Unlike in MirrorMaker 1, a space in one counts.
func (f flow) pattern(fallback string, keys ...string) (text, place string) {
	p := f.get(keys...)
	if p == nil {
		return fallback, mm2Default
	}

	if strings.Contains(p.text(), " #") || strings.Contains(p.text(), " //") {
		f.refuse(p, "has a remark in its pattern, which then matches nothing; give the remark a line of its own")
	}
	text = strings.ReplaceAll(listComma.ReplaceAllString(p.text(), ","), " ", `\x20`)
	if text == "" {
		return "", p.at()
	}

	compiled, err := filter.Compile(text)
	if err != nil {
		f.refuse(p, err.Error())
	}

	return compiled.String(), p.at()
}

func (f flow) mirror(n naming, rename, whitelist, place string, blacklist ...string) {
	m := f.tree.root().key("mirrors").add()
	checkpoints, moves := f.seconds("emit.checkpoints", true, 60), f.seconds("sync.group.offsets", false, 60)
	settings, acls := f.seconds("sync.topic.configs", true, 600), f.seconds("sync.topic.acls", true, 600)
	intervals := []int{5, checkpoints, moves, settings, acls, f.seconds("refresh.topics", true, 600), f.seconds("refresh.groups", true, 600)}
	for key, text := range map[string]string{
		"source": f.source, "targets": f.target, "rename": rename, "start": "mm2", "forward_copies": strconv.FormatBool(n.loop != ""),
		"blacklist":     "(?:" + strings.Join(slices.DeleteFunc(slices.Clone(blacklist), func(s string) bool { return s == "" }), ")|(?:") + ")",
		"sync_settings": map[bool]string{true: "overwrite", false: "off"}[settings > 0], "sync_acls": strconv.FormatBool(acls > 0),
		"refresh_interval": fmt.Sprint(slices.Min(slices.DeleteFunc(intervals, func(n int) bool { return n == 0 })), "s"),
	} {
		m.key(key).set(text, f.name)
	}

	m.key("whitelist").set(whitelist, place)
	if p := f.get("replication.factor"); p == nil {
		m.key("replication_factor").set("2", mm2Default)
	} else if p.text() != "-1" {
		p.copyTo(m.key("replication_factor"))
	}

	if text, place := f.pattern("", "config.properties.exclude", "config.properties.blacklist"); place != mm2Default {
		m.key("exclude_settings").set(cmp.Or(text, "none"), place)
	}
	groups, groupsPlace := f.pattern(".*", "groups")
	excluded, excludedPlace := f.pattern("console-consumer-.*,connect-.*,__.*", "groups.exclude", "groups.blacklist")
	if groups != "" && checkpoints+moves > 0 {
		m.key("groups").set(groups, groupsPlace)
		m.key("move_groups").set(strconv.FormatBool(moves > 0), f.name)
		m.key("mm2").key("emit_checkpoints").set(strconv.FormatBool(checkpoints > 0), f.name)
		if excluded != "" {
			m.key("groups_blacklist").set(excluded, excludedPlace)
		}
	}

	f.locate(n, m)
}

// locate reads where MirrorMaker 2 kept its place, and what its clients were told.
func (f flow) locate(n naming, m value) {
	if n.checkpoints != f.source+".checkpoints.internal" {
		m.key("mm2").key("checkpoints_topic").set(n.checkpoints, f.name)
	}

	if n.alias != f.source {
		m.key("mm2").key("alias").set(cmp.Or(n.alias, `""`), f.name)
	}
	f.use("offset.storage.topic", f.target+".offset.storage.topic").copyTo(m.key("mm2").key("offsets_topic"))
	f.use(f.target + ".group.id").copyTo(m.key("mm2").key("group"))

	consumer := f.emptyClient()
	producer := f.emptyClient()
	for _, p := range f.all {
		s := f.scopeOf(p.key)
		if s.source != "" && (s.source != f.source || s.target != f.target) {
			continue
		}
		for at, c := range map[[2]string]client{{f.source, "consumer"}: consumer, {f.target, "producer"}: producer} {
			if other := c.props[s.key]; at == [2]string{s.cluster, s.client} && (other == nil || len(p.key) > len(other.key)) {
				c.props[s.key] = p
			}
		}
	}

	readReset(consumer.use("auto.offset.reset"), m)
	readCodec(producer, m)
}
