package drain

// Which lanes a daemon in a fleet carries, and how they change hands.

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"mirrord/internal/status"
	"mirrord/mirror/internal/fleet"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

// givePatience is how long a lane that is moving away may be stuck on its backlog.
const givePatience = 20 * time.Second

var (
	// errDormant parks a lane until the assignment changes.
	errDormant = errors.New("another daemon carries the lane")
	// errAwaited parks a dormant lane for a moment.
	errAwaited = errors.New("another daemon has yet to release the lane")
)

// spoolEnd is the position at which all of a partition's generations are delivered.
type spoolEnd struct {
	lineage int
	next    int64
}

// spoolEnd goes by a position that may be nil, or another daemon's.
func (l *lane) spoolEnd(p *state.Position) (end spoolEnd) {
	logs := l.source.Logs()
	if !slices.ContainsFunc(logs, func(log *spool.Log) bool { return log.Bytes() > 0 }) {
		return end
	}
	if _, end.next = logs[len(logs)-1].Range(); p != nil {
		end.lineage = p.Lineage
		if at := slices.IndexFunc(logs, func(log *spool.Log) bool { return log.Identity().ID == p.Log }); at >= 0 {
			end.lineage += len(logs) - 1 - at
		}
	}
	return end
}

func (e spoolEnd) reachedBy(p *state.Position) bool {
	return e == spoolEnd{} || p != nil && (p.Lineage > e.lineage || p.Lineage == e.lineage && p.Next >= e.next)
}

// giving is a lane's last work before another daemon gets it.
type giving struct {
	goal  spoolEnd
	next  int64 // where the lane was last seen to stand
	moved time.Time
	seen  time.Time // when that was
}

// interrupted reports that the target has kept the lane from trying. That is no reason
// to leave a backlog behind, since the heir has the same target.
func (g *giving) interrupted() bool { return time.Since(g.seen) > givePatience*3/4 }

// stuckAt notes where the lane stands, and reports whether it has tried there for too long.
func (g *giving) stuckAt(next int64) bool {
	now := time.Now()
	if g.next != next || g.interrupted() {
		g.next, g.moved = next, now
	}
	g.seen = now
	return now.Sub(g.moved) >= givePatience
}

func fleetNote(target string) string { return "fleet-" + target }

func (k *Link) newMember() *fleet.Member {
	source := k.Source.Kafka()
	m := &fleet.Member{Name: state.MemberOf(k.Owner), Grace: k.Config.FleetGrace, Notices: k.notices, Topics: k.shares, Assigned: k.assigned}
	m.Group = func() string {
		// An offer must be whole, or it would give away what it leaves out.
		if contact := k.Source.Contact(); source.ID() == "" || !contact.Tried {
			return ""
		}
		return fleet.GroupName(k.Config.Fleet, source.ID())
	}
	saved, _ := k.Spool.Note(source.Name, fleetNote(k.Target.Name)) // without it we wait for the coordinator
	m.Restore(saved)
	return m
}

// share is the lane's unit of assignment. A topic that may be placed by key has only one.
func (l *lane) share() int32 {
	if l.mirror.Partitioning != "" {
		return 0
	}
	return l.source.Partition
}

func (l *lane) assigned() bool {
	return l.link.fleet == nil || l.link.fleet.Owns(l.source.Topic, l.share())
}

func (k *Link) shares() map[string]int32 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.shareCounts)
}

func (k *Link) assigned(saved []byte) {
	if err := k.Spool.SaveNote(k.Source.Kafka().Name, fleetNote(k.Target.Name), saved); err != nil {
		k.Log.Warn("cannot save the fleet's assignment in the spool", "error", err)
	}
	own := 0
	for _, l := range k.allLanes() {
		if l.assigned() {
			own++
		}
		if l.assigned() != l.fetching.Load() || l.assigned() == l.snapshot().dormant {
			l.recall()
		}
	}
	k.Log.Info("the fleet has shared out the lanes", "daemons", len(k.fleet.Members()), "own_lanes", own)
}

// Wants implements ingest.Subscriber.
func (l *lane) Wants() bool { return l.fetching.Load() || l.standingIn.Load() }

func (l *lane) setFetching(on bool) {
	if l.fetching.Swap(on) != on {
		l.link.Source.Release()
	}
}

// heedFleet lets a lane go on only if it is ours to carry, or to finish.
func (l *lane) heedFleet(ctx context.Context, store *state.Store) error {
	f := l.link.fleet
	if f == nil {
		return nil
	}
	assigned := l.assigned()
	if assigned {
		l.giving = nil
	} else {
		l.setFetching(false)
	}
	if l.writer != nil {
		return nil
	} else if err := store.CatchUp(ctx); err != nil {
		return err
	}
	newest, claimed := store.Newest(l.key())
	holder, fellow := state.MemberOf(newest.Owner), newest.Fleet == l.link.Config.Fleet
	// A claim outlasts its daemon's restart, since that one's spool may hold the only copy.
	held := claimed && fellow && !newest.Released && newest.Hold != state.Promoted
	if fellow && holder != f.Name {
		l.yielded = false // to anyone else, such as a failover, it yields as outside a fleet
	}
	switch {
	case holder == f.Name && (held || assigned):
	case !assigned:
		l.setDormant(true)
		return errDormant
	case held && store.Silence(newest.Owner) < ownerSilence && (slices.Contains(f.Members(), holder) || !f.Current()):
		l.setFetching(false)
		l.setDormant(true)
		return errAwaited
	case !f.Current():
		l.setDormant(false)
		return &obstacle{state: status.Starting, cause: errors.New("the fleet's coordinator has not confirmed that the lane is ours"), remedy: "check the target, and Read on the fleet's group"}
	}
	l.setDormant(false)
	return nil
}

// setDormant makes a lane follow another daemon's progress. What it has spooled is kept
// until that daemon is past it, since the source may be gone.
func (l *lane) setDormant(dormant bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view.dormant == dormant {
		return
	}
	l.view.dormant, l.view.remote, l.view.Condition = dormant, nil, status.Condition{State: status.Starting, Since: time.Now()}
	l.view.keepUntil = l.spoolEnd(l.view.Position)
	l.bound.Store(false)
	l.log, l.heeded = nil, false
}

// spare reports a dormant lane that needs nothing of the spool. It needs l.mu.
func (l *lane) spare() bool {
	return l.view.dormant && !l.standingIn.Load() && l.view.keepUntil.reachedBy(l.view.Position)
}

// standIn spools the partitions that no daemon may be fetching. Every daemon does so for
// those that the coordinator cannot share out, so that whichever gets one has its records.
func (k *Link) standIn() {
	cutOff := k.fleet.CutOff()
	for _, l := range k.allLanes() {
		if orphan := cutOff && !k.fleet.Planned(l.source.Topic, l.share()) || l.stuckMoving(); orphan != l.standingIn.Load() {
			l.mu.Lock()
			l.view.keepUntil = l.spoolEnd(l.view.Position)
			l.standingIn.Store(orphan)
			l.mu.Unlock()
			k.Source.Release()
		}
	}
}

// stuckMoving reports a lane that is changing hands, so that neither daemon fetches for it,
// and that has been in trouble for a grace period.
func (l *lane) stuckMoving() bool {
	if l.fetching.Load() || l.fault != nil {
		return false
	}
	v := l.snapshot()
	troubled := v.State != status.Running && v.State != status.Starting && v.State != status.Promoted
	return !v.dormant && troubled && time.Since(v.Since) > l.link.Config.FleetGrace
}

// handOver closes the claim on a lane that has moved, once its backlog is delivered.
func (l *lane) handOver(ctx context.Context, store *state.Store) error {
	if l.assigned() {
		return nil
	}
	w := l.writer
	if l.giving == nil || l.giving.interrupted() {
		l.giving = &giving{goal: l.spoolEnd(&w.Position)}
	}
	if stuck := l.giving.stuckAt(w.Position.Next); !stuck && !l.giving.goal.reachedBy(&w.Position) && w.Hold == "" {
		return nil
	}
	w.Released, l.giving = true, nil
	l.retire(nil)
	return cmp.Or(store.Sync(ctx), errAgain)
}

// Leave empties the daemon, or with false lets it take lanes again.
func (k *Link) Leave(leaving bool) {
	if k.fleet != nil {
		k.fleet.Leave(leaving)
	}
}

// leads reports whether this daemon does the work that only one should do.
func (k *Link) leads() bool {
	return k.fleet == nil || slices.Index(k.fleet.Members(), k.fleet.Name) == 0
}
