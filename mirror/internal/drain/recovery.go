package drain

// What a link keeps on the target for a failover: groups, and how far behind it is.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/control"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/mm2"
	"mirrord/mirror/internal/state"
)

var errPromoted = &obstacle{
	state: status.Promoted, awaits: control.Resume, cause: errors.New("a failover has promoted the target topic"),
	remedy: "run `mirrord failback`, or abandon the failover with `mirrord lane resume --topic`",
}

// respectPromotion keeps a promoted lane unclaimed, unless an operator lifts that.
func (l *lane) respectPromotion(_ context.Context, store *state.Store) error {
	l.mu.Lock()
	lifting := slices.ContainsFunc(l.orders, func(o *order) bool { return o.Action == control.Resume })
	l.mu.Unlock()
	if l.writer != nil || lifting || !store.Promoted(l.key()) {
		return nil
	}
	if current, ok := store.Current(l.key()); ok {
		l.publish(&current)
	}
	return errPromoted
}

// report tells a failover what is still to come.
func (k *Link) report(store *state.Store) {
	report := state.Report{Written: time.Now().UTC(), Behind: map[string]state.Backlog{}}
	for _, l := range k.allLanes() {
		source, latest := l.source.View(), l.source.Latest()
		if latest == nil {
			continue
		}
		next := l.Need().Next
		if l.snapshot().dormant {
			// Until another daemon has taken it, a failover still asks us.
			claim, _ := store.Current(l.key())
			if next = claim.Position.Next; state.MemberOf(claim.Owner) != k.fleet.Name {
				continue
			}
		}
		if !source.Seen.IsZero() && !errors.Is(source.LastError, ingest.ErrTopicGone) && (report.Seen.IsZero() || source.Seen.Before(report.Seen)) {
			report.Seen = source.Seen.UTC()
		}
		if _, spooled := latest.Range(); next < max(spooled, source.End) {
			report.Behind[l.key().Name()] = state.Backlog{Spooled: spooled, End: max(spooled, source.End)}
		}
	}
	store.SaveReport(k.Source.Kafka().ID(), k.Owner, report)
}

// syncGroups runs the link's group sync until ctx ends, if any mirror has groups.
func (k *Link) syncGroups(ctx context.Context) {
	if !slices.ContainsFunc(k.Mirrors, func(m *config.Mirror) bool { return m.Groups != nil }) {
		return
	}
	sync := groups.Sync{Source: k.Source.Kafka(), Target: k.cluster, Inbound: k.Source.Origins.Store, Withheld: map[string]bool{}}
	points := checkpoints{link: k, mirrors: map[string]*config.Mirror{}, read: map[string]map[mm2.Place]state.Checkpoint{}}
	if slices.ContainsFunc(k.Mirrors, func(m *config.Mirror) bool { return m.Start.MM2 }) {
		sync.Inherit = points.inherit
	}
	for pause.For(ctx, k.refresh) {
		k.saveSynced()
		s := k.session.Load()
		if s == nil {
			continue
		}
		mirrors := map[state.Lane]*config.Mirror{}
		for _, l := range k.allLanes() {
			if claim, _ := s.store.Current(l.key()); claim.Started && (claim.Owner == k.Owner || k.fleet != nil) && claim.Hold != state.Promoted {
				mirrors[l.key()], points.mirrors[l.target.Topic], sync.Withheld[l.target.Topic] = l.mirror, l.mirror, l.mirror.SaveGroupsOnly
			}
		}
		follows := groups.Matching(k.Mirrors, func(lane state.Lane, m *config.Mirror) bool { return mirrors[lane] == m }, nil)
		sync.Watching = !k.leads()
		moved, err := sync.Round(ctx, s.store, slices.Collect(maps.Keys(mirrors)), follows)
		if k.leads() {
			k.notices.Track(ctx, "checkpoints", points.emit(ctx, moved), "cannot write checkpoints", "checkpoints are written again")
		}
		k.notices.Track(ctx, "groups", err, "cannot sync groups", "groups are synced again")
		k.showGroups(ctx, moved, err)
	}
}

func (k *Link) showGroups(ctx context.Context, moved []status.Group, failure error) {
	complete := failure == nil
	for _, g := range moved {
		if why := g.Exception(); why == "" {
			k.notices.Clear("group "+g.Group, "a group is synced again", slog.String("group", g.Group))
		} else if ctx.Err() == nil {
			k.notices.Post("group "+g.Group, slog.LevelWarn, "a group was left alone", why, slog.String("group", g.Group))
		}
		complete = complete && (g.LeftAlone == "" || g.Live)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.groups.Groups = moved; !k.leads() {
		k.groups.LastSuccess = cmp.Or(k.leaderSynced, k.groups.LastSuccess)
	} else if complete {
		k.groups.LastSuccess = new(time.Now())
	}
}

func (k *Link) syncedNote() string { return "synced-" + k.Target.Name }

// restoreSynced keeps a restart or a reload from changing the age of the last sync by much.
func (k *Link) restoreSynced() {
	if data, _ := k.Spool.Note(k.Source.Kafka().Name, k.syncedNote()); json.Unmarshal(data, &k.syncedSaved) == nil {
		k.groups.LastSuccess = new(k.syncedSaved)
	}
}

func (k *Link) saveSynced() {
	if sync, _ := k.Groups(); sync.LastSuccess != nil && sync.LastSuccess.Sub(k.syncedSaved) > 30*time.Second {
		k.syncedSaved = *sync.LastSuccess
		data, _ := k.syncedSaved.MarshalJSON()
		_ = k.Spool.SaveNote(k.Source.Kafka().Name, k.syncedNote(), data) // the spool's sync reports a failing disk
	}
}

// Groups reports on the group sync, if the link has one.
func (k *Link) Groups() (status.GroupSync, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.groups.Source, k.groups.Target = k.Source.Kafka().Name, k.Target.Name
	return k.groups, slices.ContainsFunc(k.Mirrors, func(m *config.Mirror) bool { return m.Groups != nil })
}

// Drill says when a drill last passed on the link.
func (k *Link) Drill() status.Drill {
	drill := status.Drill{Source: k.Source.Kafka().Name, Target: k.Target.Name}
	if s := k.session.Load(); s != nil {
		if passed := s.store.Drill(k.Source.Kafka().ID()); !passed.IsZero() {
			drill.LastSuccess = &passed
		}
	}
	return drill
}
