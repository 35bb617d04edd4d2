package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// sections lists the keys of each map. "[]" stands for any item of a list, and
// "*" for any name.
var sections = map[string][]string{
	"":           {"clusters", "mirrors", "spool", "cleaner", "classes", "memory", "http", "metrics", "heartbeats", "fleet", "fleet_grace"},
	"clusters":   {"*"},
	"clusters.*": {"brokers", "properties", "client_id", "rack", "tls", "sasl"},
	"clusters.*.tls": {
		"ca", "cert", "key", "key_password", "keystore", "keystore_password", "truststore", "truststore_password",
		"verify_hostname", "protocols", "cipher_suites",
	},
	"clusters.*.sasl": {
		"mechanism", "username", "password", "token_url", "token_ca", "token_ca_password", "client_id", "client_secret", "scope", "extensions",
		"principal", "keytab", "service_name", "krb5_config",
	},
	"heartbeats[]":  {"source", "target", "interval"},
	"mirrors[].mm2": {"alias", "offsets_topic", "checkpoints_topic", "group", "emit_checkpoints"},
	"mirrors[]": {
		"source", "targets", "whitelist", "blacklist", "rename", "start", "max_bandwidth", "on_loss", "refresh_interval",
		"groups", "groups_blacklist", "move_groups", "compression", "compression_level", "partitioning", "start_otherwise", "commit_group",
		"on_refusal", "internal_topics", "forward_copies", "sync_settings", "exclude_settings", "sync_acls", "replication_factor", "mm2",
	},
	"classes[]": {
		"name", "topics", "priority", "compression", "compression_level", "spool_dir", "target_configs",
		"cleanup_policy", "retention", "retention_bytes", "undelivered", "max_age",
		"min_cleanable_dirty_ratio", "min_compaction_lag", "max_compaction_lag", "delete_retention",
	},
	"cleaner": {"threads", "dedupe_buffer", "max_io"},
	"spool":   {"dir", "max_bytes", "segment_bytes", "retention_check_interval"},
	"http":    {"listen", "cert", "key", "username", "password", "profiling"},
	"metrics": {"partitions", "interval", "graphite", "graphite_prefix", "csv_dir", "log"},
}

// otherWords maps the words of other tools to ours.
var otherWords = map[string]string{
	"bootstrap.servers": "brokers", "bootstrap_servers": "brokers", "topics": "whitelist", "include": "whitelist",
	"exclude": "blacklist", "topics.exclude": "blacklist", "path": "dir",
}

// checkKeys reports every key that no reader would look at, and every section
// of the wrong shape.
func (t *tree) checkKeys(v value, section string) {
	_, isScalar := v.scalar()
	if _, wantsList := sections[section+"[]"]; wantsList {
		if !v.isList() && (isScalar || len(v.keys()) > 0) {
			v.fail(`must be a list; start each item with "- "`)
		}
		for _, item := range v.items() {
			t.checkKeys(item, section+"[]")
		}
	}
	known, wantsMap := sections[section]
	if !wantsMap {
		return
	}
	if isScalar || v.isList() {
		v.fail("must be a map with the keys " + strings.ReplaceAll(strings.Join(known, ", "), "*", "of your choice"))
		return
	}
	for _, key := range v.keys() {
		switch {
		case known[0] == "*":
			t.checkKeys(v.key(key), section+".*")
		case slices.Contains(known, key):
			t.checkKeys(v.key(key), strings.TrimPrefix(section+"."+key, "."))
		default:
			v.key(key).fail("unknown key" + advise(key, known))
		}
	}
}

func advise(key string, known []string) string {
	if ours := otherWords[key]; slices.Contains(known, ours) {
		return fmt.Sprintf("; did you mean %q?", ours)
	}
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		if slices.Contains(sections[section], key) && section == "" {
			return "; it belongs at the top level"
		} else if slices.Contains(sections[section], key) {
			return "; it belongs under " + section
		}
	}
	return suggest(key, known)
}

// suggest names the option that is nearest to text.
func suggest(text string, options []string) string {
	text = strings.ToLower(text[:min(len(text), 64)])
	nearest := slices.MinFunc(options, func(a, b string) int {
		return levenshtein.ComputeDistance(text, a) - levenshtein.ComputeDistance(text, b)
	})
	return fmt.Sprintf("; did you mean %q?", nearest)
}
