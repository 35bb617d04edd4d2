package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

// cursor is what the spool remembers of a lane. It decides what may be released
// and shown while the target is down, and never what is sent to a filled lane.
type cursor struct {
	// Position is nil for a lane that will start at its earliest record.
	Position *state.Position `json:"position,omitempty"`
	// Filled says that the lane has had a claim.
	Filled   bool          `json:"filled,omitempty"`
	Lost     int64         `json:"lost,omitempty"`
	Repeated int64         `json:"repeated,omitempty"`
	Losses   []status.Loss `json:"losses,omitempty"`
}

// ledgerNote is a link's file in the spool.
type ledgerNote struct {
	ledgerHead
	Lanes map[string]cursor `json:"lanes"`
}

type ledgerHead struct {
	ClusterID string `json:"cluster_id"`
	// Began says that `start` has been applied to what existed at the first start.
	Began bool `json:"began"`
	// Joined says that the state topic has been read, and Inherited that it then
	// had our lanes already: this spool's first start was not the mirror's.
	Joined    bool `json:"joined"`
	Inherited bool `json:"inherited"`
}

// ledger keeps a link's note.
type ledger struct {
	link  *Link
	woken pause.Signal

	// Only the goroutine that saves uses these.
	saved *ledgerHead // nil unless the last save worked
	noted []cursor    // in the order of the link's lanes

	shared  sync.Once
	looking sync.Mutex
	lookups map[*config.Mirror]lookup

	mu sync.Mutex
	ledgerNote
	unplaced map[*lane]error // those that await their place under `start`, and why
	late     bool            // partitions found from now on did not exist at the first start
}

// noteName names the spool's note about a target.
func noteName(target string) string { return "target-" + target }

func openLedger(k *Link) *ledger {
	g := &ledger{link: k, woken: pause.NewSignal(), lookups: map[*config.Mirror]lookup{}, unplaced: map[*lane]error{}}
	data, err := k.Spool.Note(k.Source.Kafka().Name, noteName(k.Target.Name))
	if data != nil {
		err = json.Unmarshal(data, &g.ledgerNote)
	}
	if err != nil {
		k.Log.Warn("cannot read what the spool remembers of the target; asking the target", "error", err)
		g.ledgerNote = ledgerNote{ledgerHead: ledgerHead{Began: true}}
	}
	if g.Lanes == nil {
		g.Lanes = map[string]cursor{}
	}
	g.late = g.Began
	return g
}

func (l *lane) cursor() cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.view.cursor
	if c.Position != nil {
		c.Position = new(*c.Position)
	}
	return c
}

// restore gives a new lane its cursor.
func (g *ledger) restore(l *lane) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.Lanes[l.key().Name()]
	if c.Position != nil {
		c.Position = new(*c.Position)
	}
	if start := l.mirror.Start; c.Position == nil && !g.late && start != (config.Start{}) || !c.Filled && resumes(l.mirror) {
		g.unplaced[l] = awaitSource(errors.New("the place that `start` names has not been looked up yet"))
		l.newcomer = g.late
		g.woken.Raise()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view.cursor = c
}

// join notes, once, whether the mirror ran before this spool did.
func (g *ledger) join(store *state.Store, sourceID string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Joined {
		return
	}
	g.Joined = true
	topics := map[string]bool{}
	for lane := range store.Lanes() {
		if _, started := store.Current(lane); started && lane.Source == sourceID {
			topics[lane.Topic] = true
		}
	}
	for topic := range topics {
		g.Inherited = g.Inherited || slices.ContainsFunc(g.link.Mirrors, func(m *config.Mirror) bool {
			selected, _ := m.Topics.Match(topic)
			return selected
		})
	}
}

// keep applies `start`, and saves the note now and then.
func (g *ledger) keep(ctx context.Context) {
	var backoff pause.Backoff
	for {
		wait := g.link.tick()
		if !g.begin(ctx) {
			wait = min(backoff.Next(), 50*time.Millisecond)
			if g.link.Source.Contact().Succeeded {
				wait = backoff.Next()
			}
		}
		g.save(ctx)
		if !g.woken.Wait(ctx, wait) {
			return
		}
	}
}

func (c cursor) equal(o cursor) bool {
	if p, q := c.Position, o.Position; p == nil || q == nil {
		if p != q {
			return false
		}
	} else if p.Next != q.Next || p.Lineage != q.Lineage || p.Log != q.Log || p.TopicID != q.TopicID || !slices.Equal(p.Epochs, q.Epochs) {
		return false
	}
	return c.Filled == o.Filled && c.Lost == o.Lost && c.Repeated == o.Repeated && slices.Equal(c.Losses, o.Losses)
}

// changed gives the cursors that are not as they were when it was last called.
func (g *ledger) changed() map[string]cursor {
	cursors := map[string]cursor{}
	for i, l := range g.link.allLanes() {
		l.mu.Lock()
		same := i < len(g.noted) && l.view.equal(g.noted[i])
		l.mu.Unlock()
		if same {
			continue
		} else if i == len(g.noted) {
			g.noted = append(g.noted, cursor{})
		}
		g.noted[i] = l.cursor()
		cursors[l.key().Name()] = g.noted[i]
	}
	return cursors
}

func (g *ledger) save(ctx context.Context) {
	k, cursors := g.link, g.changed()
	g.mu.Lock()
	maps.Copy(g.Lanes, cursors)
	if g.ClusterID = k.cluster.ID(); len(cursors) == 0 && g.saved != nil && *g.saved == g.ledgerHead {
		g.mu.Unlock()
		return
	}
	head := g.ledgerHead
	data, err := json.Marshal(g.ledgerNote)
	g.mu.Unlock()
	if g.saved = nil; err == nil {
		if err = k.Spool.SaveNote(k.Source.Kafka().Name, noteName(k.Target.Name), data); err == nil {
			g.saved = &head
		}
	}
	k.notices.Track(ctx, "ledger", err, "cannot save the target's cursors in the spool", "the target's cursors are saved again")
}

// origin is where the lane starts if the target has no history of it.
func (l *lane) origin(store *state.Store) (state.Position, error) {
	g, c := l.link.ledger, l.cursor()
	g.mu.Lock()
	// `start` was for the mirror's first start, but a stored position holds at any time.
	unplaced := g.unplaced[l]
	inherited := g.Inherited && (!resumes(l.mirror) || unplaced == nil && !l.resumed.Load())
	g.mu.Unlock()
	if !inherited && !c.Filled && !l.reseed {
		if unplaced != nil {
			return state.Position{}, unplaced
		} else if c = l.cursor(); c.Position != nil {
			if l.link.fleet != nil {
				g.shared.Do(func() { g.shareOrigins(store) })
			}
			return *c.Position, nil
		}
	} else if p, ok := origins.All(store, l.key().Source, l.target.Topic)["start"][l.source.Partition]; ok && !l.reseed && !p.TopicID.Differs(l.latestTopicID()) {
		return p, nil
	}
	logs, source := l.source.Logs(), l.source.View()
	if len(logs) == 0 || !l.link.Source.Contact().Tried && source.Seen.IsZero() {
		return state.Position{}, awaitSource(cmp.Or(source.LastError, errNoSource))
	}
	start, _ := logs[0].Range()
	if len(logs) == 1 && !source.Seen.IsZero() {
		start = min(start, source.Start)
	}
	return position(logs[0], start), nil
}

// Cursors reads where a source's lanes stood when their notes were last saved,
// by target and then by source partition.
func Cursors(s *spool.Spool, source string) (map[string]map[kafka.TopicPartition][]ingest.Need, error) {
	names, err := s.Notes(source)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	all := map[string]map[kafka.TopicPartition][]ingest.Need{}
	for _, name := range names {
		target, ok := strings.CutPrefix(name, noteName(""))
		if !ok {
			continue
		}
		var note ledgerNote
		data, err := s.Note(source, name)
		if err = cmp.Or(err, json.Unmarshal(data, &note)); err != nil {
			return nil, err
		}
		all[target] = map[kafka.TopicPartition][]ingest.Need{}
		for lane, c := range note.Lanes {
			var tp kafka.TopicPartition
			_, _ = fmt.Sscan(strings.ReplaceAll(lane, "/", " "), &tp.Topic, &tp.Partition)
			all[target][tp] = append(all[target][tp], need(c.Position))
		}
	}
	return all, err
}
