package link

// Removing from the state topic the lanes whose source topic and copy are both deleted. While
// the copy exists its state stays, so that offsets translate and a failover can use it.

import (
	"context"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/state"
)

func (k *Link) keepSweeping(ctx context.Context) {
	for pause.For(ctx, k.env.Tick) {
		contact := k.Ingest.Contact()
		if session := k.env.Target.Session(); session != nil && contact.Succeeded && contact.Err == nil {
			k.sweep(ctx, session)
		}
	}
}

func (k *Link) sweep(ctx context.Context, session *handover.Session) {
	source := k.Ingest.Kafka()
	listed := source.Metadata()
	unlisted := session.Store.LanesWhere(source.ID(), func(key claim.Lane) bool { return !listed.Lists(key.From()) })
	abandoned := slices.DeleteFunc(unlisted, func(key claim.Lane) bool { return k.hasLane(key) || k.heldElsewhere(session.Store, key) })
	histories := k.withoutCopy(ctx, session.Store, abandoned)

	partitions := map[kafka.TopicPartition]kafka.TopicID{}
	for _, h := range histories {
		partitions[h.Lane.From()] = ""
	}
	objections := source.ConfirmDeleted(ctx, partitions)

	k.removeState(session, slices.DeleteFunc(histories, func(h *claim.History) bool { return objections[h.Lane.From()] != nil }))
}

// StateFate is what becomes of a topic's state on a target.
type StateFate int

// The fates.
const (
	// StateUntouched says that there is none, or that the copy exists.
	StateUntouched StateFate = iota
	StateRemoved
	// StateInUse says that the copy is deleted, but another daemon may still have its lanes.
	StateInUse
)

// ForgetState removes a topic's lanes from the state topic if their copy is deleted, whatever
// has become of the source's topic.
func (k *Link) ForgetState(ctx context.Context, topic string, dryRun bool) (StateFate, error) {
	session, err := k.env.Target.Connect(ctx)
	if err != nil {
		return StateUntouched, err
	}
	if _, err := k.cluster.Refresh(ctx); err != nil {
		return StateUntouched, err
	}
	if err := session.Store.Sync(ctx); err != nil {
		return StateUntouched, err
	}

	named := session.Store.LanesWhere(k.Ingest.Kafka().ID(), func(key claim.Lane) bool { return key.Topic == topic })
	histories := k.withoutCopy(ctx, session.Store, slices.DeleteFunc(named, func(key claim.Lane) bool {
		wouldLeave := dryRun && !k.Ingest.Kafka().Metadata().Lists(key.From())
		return k.hasLane(key) && !wouldLeave
	}))

	switch {
	case len(histories) == 0:
		return StateUntouched, nil
	case slices.ContainsFunc(histories, func(h *claim.History) bool { return k.heldElsewhere(session.Store, h.Lane) }):
		return StateInUse, nil
	case dryRun:
		return StateRemoved, nil
	}
	k.removeState(session, histories)
	return StateRemoved, session.Store.Sync(ctx)
}

// withoutCopy gives the histories of those lanes whose copy is deleted.
// They are taken before the brokers are asked, so a claim on a new copy is never among them.
func (k *Link) withoutCopy(ctx context.Context, store *state.Store, lanes []claim.Lane) []*claim.History {
	meta := k.cluster.Metadata()
	byCopy := map[kafka.TopicPartition][]*claim.History{}
	ids := map[kafka.TopicPartition]kafka.TopicID{}

	for _, key := range lanes {
		newest, claimed := store.Newest(key)
		topic := meta.Topics[key.TargetTopic]
		if topic != nil && !topic.ID.Differs(newest.TargetID) {
			continue
		}

		history := store.History(key)
		if claimed && !history.IsNewest(newest.ID) {
			continue // it has been claimed this moment
		}
		first := kafka.TopicPartition{Topic: key.TargetTopic}
		if id, asked := ids[first]; asked && id != newest.TargetID {
			continue // another topic of that name has its turn in a later round
		}
		ids[first] = newest.TargetID
		byCopy[first] = append(byCopy[first], history)
	}

	var histories []*claim.History
	for first, objection := range k.cluster.ConfirmDeleted(ctx, ids) {
		if objection == nil {
			histories = append(histories, byCopy[first]...)
		}
	}
	return histories
}

func (k *Link) hasLane(key claim.Lane) bool {
	ours := k.lanes.Writer(key.Target())
	return ours != nil && ours.From == key.From()
}

// heldElsewhere reports the open claim of another daemon that lives, and may yet store it again.
func (k *Link) heldElsewhere(store *state.Store, key claim.Lane) bool {
	newest, _ := store.Newest(key)
	return !newest.Closed && newest.Owner != k.Owner && store.Silence(newest.Owner) < lane.OwnerSilence
}

func (k *Link) removeState(session *handover.Session, histories []*claim.History) {
	if len(histories) == 0 {
		return
	}
	session.Claimer.EndEpoch()
	session.Store.Forget(histories)
	k.Log.Info("removed the state of partitions whose copy is deleted", "lanes", len(histories), "topic", histories[0].Lane.Topic)
}
