package mirror

import (
	"context"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/preflight"
)

// Check tries every broker, right and limit that a configuration needs, and changes nothing.
func Check(ctx context.Context, cfg *config.Config) status.Preflight {
	cfg, err := cfg.Resolved()
	if err != nil {
		invalid := status.Finding{Kind: "config", Subject: "configuration", Text: err.Error()}
		return status.Preflight{Findings: []status.Finding{invalid}}
	}

	return preflight.Run(ctx, cfg)
}
