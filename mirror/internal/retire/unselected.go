package retire

// The logs in the spool that no mirror selects. A whitelist may be wrong, so only an operator drops them.

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/checkpoint"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
)

type sourceTopic struct{ source, topic string }

// Unselected is safe for concurrent use.
type Unselected struct {
	spool *spool.Spool
	log   *slog.Logger

	mu   sync.Mutex
	logs map[sourceTopic][]*spool.Log
}

// FindUnselected must come after each source's Attach, and before any runs. It logs what it finds.
func FindUnselected(s *spool.Spool, sources []*ingest.Source, log *slog.Logger) *Unselected {
	selected := map[*spool.Log]bool{}
	for _, source := range sources {
		for _, p := range source.Partitions() {
			for _, l := range p.Logs() {
				selected[l] = true
			}
		}
	}

	u := &Unselected{spool: s, log: log, logs: map[sourceTopic][]*spool.Log{}}
	for _, l := range s.Logs() {
		if id := l.Identity(); !selected[l] {
			name := sourceTopic{source: id.Source, topic: id.Topic}
			u.logs[name] = append(u.logs[name], l)
		}
	}

	for _, name := range u.names() {
		if bytes := bytesOf(u.logs[name]); bytes > 0 {
			log.Warn("the spool holds a backlog that no mirror selects; it is kept and takes up room",
				"source", name.source, "topic", name.topic, "bytes", bytes,
				"remedy", "restore the source's name and the whitelist, or run `mirrord lane forget`")
		}
	}
	return u
}

func (u *Unselected) names() []sourceTopic {
	return slices.SortedFunc(maps.Keys(u.logs), func(a, b sourceTopic) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.topic, b.topic))
	})
}

func bytesOf(logs []*spool.Log) (total int64) {
	for _, l := range logs {
		total += l.Bytes()
	}
	return total
}

// Findings names the topics.
func (u *Unselected) Findings() []status.Finding {
	u.mu.Lock()
	defer u.mu.Unlock()

	var all []status.Finding
	for _, name := range u.names() {
		text := fmt.Sprintf("no mirror selects the topic, and the spool keeps its directories with %d bytes", bytesOf(u.logs[name]))
		all = append(all, keptFinding(name.source, name.topic, text))
	}
	return all
}

// Forget drops a topic's logs, and gives an outcome for each source that had some.
func (u *Unselected) Forget(c control.ForgetCommand) []control.Forgotten {
	u.mu.Lock()
	defer u.mu.Unlock()

	var all []control.Forgotten
	for _, name := range u.names() {
		if !c.Selects(name.source, name.topic) {
			continue
		}
		out := control.Forgotten{Source: name.source, Topic: name.topic}
		if err := u.forget(c, name, &out); err != nil {
			out.Error = err.Error()
		}
		all = append(all, out)
	}
	return all
}

func (u *Unselected) forget(c control.ForgetCommand, name sourceTopic, out *control.Forgotten) error {
	cursors, err := checkpoint.Cursors(u.spool)
	if err != nil && !c.Force {
		return fmt.Errorf("cannot tell what is delivered: %w; add --force to drop the topic all the same", err)
	}

	logs := u.logs[name]
	partitions := map[int32]bool{}
	for _, l := range logs {
		partitions[l.Identity().Partition] = true
		out.Undelivered += undelivered(l, cursors[l])
	}
	out.Partitions = len(partitions)
	out.Bytes = bytesOf(logs)

	if err := refusal(c, out); err != nil || c.DryRun {
		return err
	}
	logForgotten(u.log.With("source", name.source), out)
	delete(u.logs, name)
	return u.spool.Drop(logs)
}

// undelivered counts a log's offsets once for each target that lacks them, and all if none is known.
func undelivered(l *spool.Log, next map[string]int64) (offsets int64) {
	start, end := l.Range()
	switch {
	case l.Bytes() == 0:
		return 0
	case len(next) == 0:
		return end - start
	}

	for _, from := range next {
		offsets += end - min(max(from, start), end)
	}
	return offsets
}

func logForgotten(log *slog.Logger, out *control.Forgotten) {
	level := slog.LevelInfo
	if out.Undelivered > 0 {
		level = slog.LevelError
	}
	log.Log(context.Background(), level, "an operator dropped a topic from the spool", "topic", out.Topic, "bytes", out.Bytes, "undelivered", out.Undelivered)
}
