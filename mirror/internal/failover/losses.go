package failover

import (
	"context"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
)

// Losses lists, from the target alone, the losses and repeats that nobody has acknowledged.
func Losses(ctx context.Context, cfg *config.Config, scope Scope) ([]status.LaneLoss, error) {
	t, err := openTarget(ctx, cfg, scope)
	if err != nil {
		return nil, err
	}
	defer t.Close()

	var all []status.LaneLoss
	for _, lane := range t.lanesIn(scope, func(lane claim.Lane) bool { return selects(cfg, t.Name, lane) }) {
		for _, i := range t.store.Incidents(lane) {
			if i.IsLoss() && !i.Acknowledged {
				loss := status.Loss{Kind: string(i.Kind), Time: i.Time, From: i.From, To: i.To, Lost: i.Lost, Repeated: i.Repeated}
				all = append(all, status.LaneLoss{Target: t.Name, Topic: lane.Topic, Partition: lane.Partition, Loss: loss})
			}
		}
	}
	return all, nil
}

// selects reports a lane that a configuration has, whether or not its topic still exists.
func selects(cfg *config.Config, target string, lane claim.Lane) bool {
	for i := range cfg.Mirrors {
		m := &cfg.Mirrors[i]
		if name, _ := m.Rename.Apply(m.Source, lane.Topic); name == lane.TargetTopic && cfg.Sends(m, target, lane.Topic) {
			return true
		}
	}
	return false
}
