package mirror

import (
	"context"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/mm2"
)

// beat writes one series of heartbeats until ctx ends. Mirroring does not depend on them.
func (d *Daemon) beat(ctx context.Context, h config.Heartbeat) {
	cluster := kafka.NewCluster(clusterOptions(d.cfg, h.Target, 1<<20))
	defer cluster.Close()
	notices := notice.NewLogger(d.log.With("source", h.Source, "target", h.Target))
	for wait, failures := time.Duration(0), 0; pause.For(ctx, wait); wait = h.Interval * time.Duration(1+min(failures, 30)) {
		err := mm2.Emit(ctx, cluster, mm2.HeartbeatsTopic, mm2.Heartbeat(h.Source, h.Target))
		if failures++; err == nil {
			failures = 0
		}
		if failures != 1 { // a topic that is new has no leader for a moment
			notices.Track(ctx, "heartbeats", err, "cannot write heartbeats; mirroring goes on without them", "heartbeats are written again")
		}
	}
}
