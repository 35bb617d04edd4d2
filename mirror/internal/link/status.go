package link

// What a link tells the daemon's status. Nothing here touches the network.

import (
	"mirrord/internal/clusters"
	"mirrord/internal/status"
)

// TargetID is the target's cluster id, or empty while that is not known.
func (k *Link) TargetID() string { return k.cluster.ID() }

// Status reports on every lane.
func (k *Link) Status() []status.Lane { return k.lag.Status() }

// Cluster reports on the target.
func (k *Link) Cluster() status.Cluster { return clusters.Status(k.cluster) }

// AddTo adds the link's part to a report that has its lanes.
func (k *Link) AddTo(report *status.Report) {
	report.History = append(report.History, k.lag.History())
	report.Drills = append(report.Drills, k.drill())
	report.Drift = append(report.Drift, k.topics.Drift()...)
	if k.groups.Enabled() {
		report.GroupSyncs = append(report.GroupSyncs, k.groups.Status())
	}
	if k.fleet != nil {
		report.Fleet = append(report.Fleet, k.fleet.Daemons(report.Lanes)...)
	}
}

// drill says when a drill last passed on the link.
func (k *Link) drill() status.Drill {
	drill := status.Drill{Source: k.Source, Target: k.Target}
	session := k.env.Target.Session()
	if session == nil {
		return drill
	}
	if passed := session.Store.Drill(k.Ingest.Kafka().ID()); !passed.IsZero() {
		drill.LastSuccess = &passed
	}
	return drill
}
