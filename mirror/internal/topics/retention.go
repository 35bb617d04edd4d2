package topics

// Whether a copy keeps its records for as long as its source does.

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const cleanupPolicy = "cleanup.policy"

var retentionLimits = []string{"retention.ms", "retention.bytes"}

// Limit reads a topic config in which -1, or no value, means none.
func Limit(configs map[string]string, name string) int64 {
	if n, err := strconv.ParseInt(configs[name], 10, 64); err == nil && n >= 0 {
		return n
	}
	return math.MaxInt64
}

// KeepsLess says by which config a target topic removes records that its source keeps, or
// nothing. It takes the configs in force, and passes over those that a class has asked for.
func KeepsLess(source, target, forced map[string]string) string {
	var shorter []string
	for _, cleanup := range []string{"compact", "delete"} {
		if strings.Contains(target[cleanupPolicy], cleanup) && !strings.Contains(source[cleanupPolicy], cleanup) {
			shorter = append(shorter, cleanupPolicy)
		}
	}

	bothDelete := strings.Contains(source[cleanupPolicy], "delete") && strings.Contains(target[cleanupPolicy], "delete")
	for _, name := range retentionLimits {
		if bothDelete && Limit(target, name) < Limit(source, name) {
			shorter = append(shorter, name)
		}
	}

	for _, name := range shorter {
		if source[name] != "" && forced[name] == "" {
			return fmt.Sprintf("%s is %s on the source and %s on the target", name, source[name], target[name])
		}
	}
	return ""
}
