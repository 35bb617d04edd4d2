package metrics

// Carbon's plain-text protocol. client_golang's bridge is not used, since it sets no
// deadline on its writes, and a server that stops reading would hold up a reload for good.

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"mirrord/config"
)

const graphiteTimeout = 10 * time.Second

func pushGraphite(ctx context.Context, cfg config.Metrics, samples model.Vector) error {
	ctx, cancel := context.WithTimeout(ctx, graphiteTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", cfg.Graphite)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // the protocol has no answer
	defer context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now()) })()
	out, now := bufio.NewWriter(conn), time.Now().Unix()
	for _, s := range samples {
		if value := float64(s.Value); !math.IsNaN(value) && !math.IsInf(value, 0) {
			fmt.Fprintf(out, "%s %g %d\n", graphitePath(cfg.GraphitePrefix, s.Metric), value, now)
		}
	}
	return out.Flush()
}

// graphitePath is the prefix, the metric's name, and each label's name and value.
func graphitePath(prefix string, m model.Metric) string {
	parts := []string{prefix, string(m[model.MetricNameLabel])}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if name != model.MetricNameLabel && m[name] != "" {
			parts = append(parts, string(name), strings.Map(graphiteRune, string(m[name])))
		}
	}
	return strings.TrimPrefix(strings.Join(parts, "."), ".")
}

func graphiteRune(r rune) rune {
	if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
		return r
	}
	return '_'
}
