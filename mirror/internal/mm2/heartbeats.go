package mm2

import (
	"context"
	"log/slog"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
)

// heartbeatsTopic is the same on every cluster.
const heartbeatsTopic = "heartbeats"

// EmitHeartbeats writes one series of heartbeats until ctx ends. Mirroring does not depend on them.
func EmitHeartbeats(ctx context.Context, target *kafka.Cluster, h config.Heartbeat, log *slog.Logger) {
	notices := notice.NewLogger(log.With("source", h.Source, "target", h.Target))
	failures := 0
	for {
		err := emit(ctx, target, heartbeatsTopic, heartbeatRecord(h.Source, h.Target))
		failures++
		if err == nil {
			failures = 0
		}
		if failures != 1 { // a topic that is new has no leader for a moment
			notices.Track(ctx, "heartbeats", err, "cannot write heartbeats; mirroring goes on without them", "heartbeats are written again")
		}

		if !pause.For(ctx, h.Interval*time.Duration(1+min(failures, 30))) {
			return
		}
	}
}
