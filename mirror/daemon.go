// Package mirror runs the mirrors of a configuration, and answers questions
// about them from their targets.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mirrord/compaction"
	"mirrord/config"
	"mirrord/internal/clusters"
	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/metrics"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/drain"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/policy"
	"mirrord/mirror/internal/retention"
	"mirrord/spool"
)

const syncEvery = time.Second

// ErrBroken is wrapped by the error of a run whose copy is not the source's.
var ErrBroken = errors.New("the copy is not complete")

// Daemon is every mirror of one configuration, on one spool.
type Daemon struct {
	cfg        *config.Config
	log        *slog.Logger
	spool      *spool.Spool
	workspaces *memory.Workspaces
	sources    []*ingest.Source
	retention  []*retention.Service // one for each source
	links      []*drain.Link
	cleaner    *compaction.Cleaner
	timings    *metrics.Timings
	changed    pause.Signal
	once       atomic.Bool

	mu      sync.Mutex
	syncErr error
	growth  growth
}

// Open locks and recovers the spool. It does not touch the network. A nil log
// discards the messages.
func Open(cfg *config.Config, log *slog.Logger) (*Daemon, error) {
	cfg, err := cfg.Resolved()
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}

	var timings *metrics.Timings
	if cfg.HTTP.Listen != "" || cfg.Metrics.Pushes() {
		timings = metrics.NewTimings()
	}
	disk, err := spool.Open(spool.Options{
		FS:  timings.Disk(),
		Dir: cfg.Spool.Dir, MoreDirs: cfg.SpoolDirs(), MaxBytes: cfg.Spool.MaxBytes, SegmentBytes: cfg.Spool.SegmentBytes, Logger: log,
	})
	if err != nil {
		return nil, err
	}
	d := &Daemon{cfg: cfg, timings: timings, log: log, spool: disk, workspaces: memory.NewWorkspaces(cfg.Memory), changed: pause.NewSignal()}
	owner, flows := newOwner(), flowsOf(cfg)
	if cfg.Fleet != "" {
		if owner, err = newMember(disk); err != nil {
			return nil, errors.Join(err, disk.Close())
		}
	}
	for _, name := range flows.sources() {
		source := d.openSource(name, flows)
		var links []*drain.Link
		for _, f := range flows.from(name) {
			links = append(links, d.openLink(source, f, owner, len(flows)))
		}
		source.Origins = newOrigins(cfg, name, source.Kafka().ID(), func(target string) string {
			return links[slices.IndexFunc(links, func(k *drain.Link) bool { return k.Target.Name == target })].TargetID()
		})
		source.Attach(func(p *ingest.Partition) {
			for _, link := range links {
				link.Attach(p)
			}
		})
		d.sources, d.links = append(d.sources, source), append(d.links, links...)
		d.retention = append(d.retention, retention.New(source, cfg.Spool.RetentionCheckInterval))
	}
	d.cleaner = compaction.New(compaction.Options{
		Threads: cfg.Cleaner.Threads, DedupeBytes: cfg.Cleaner.DedupeBuffer, BytesPerSecond: cfg.Cleaner.MaxIO,
		ExpansionLimit: d.workspaces.Limit(), Logger: log, Candidates: d.compactable,
	})
	d.reportStranded()
	return d, nil
}

func (d *Daemon) compactable() (all []compaction.Candidate) {
	for _, r := range d.retention {
		all = append(all, r.Compactable(d.once.Load())...)
	}
	return all
}

// The memory setting is shared out in fractions: a quarter for fetching, a
// quarter for sending, a sixteenth for reading targets, and the rest for
// workspaces, bookkeeping and the collector.

func (d *Daemon) openSource(name string, all flows) *ingest.Source {
	var mirrors []*config.Mirror
	for _, f := range all.from(name) {
		mirrors = append(mirrors, f.mirrors...)
	}
	quickest := slices.MinFunc(mirrors, func(a, b *config.Mirror) int { return cmp.Compare(a.RefreshInterval, b.RefreshInterval) })
	return ingest.Open(ingest.Options{
		Cluster: d.clusterOptions(name, d.cfg.Memory/4/int64(len(all.sources()))),
		Spool:   d.spool, Workspaces: d.workspaces, Log: d.log.With("source", name), Refresh: quickest.RefreshInterval,
		Policy: func(topic string, settings map[string]string) *policy.Policy {
			return policy.For(d.cfg, name, topic, settings)
		},
		Selects: func(topic string) (selected bool, failure error) {
			for _, m := range mirrors {
				matches, err := m.Topics.Match(topic)
				sent := matches && slices.ContainsFunc(m.Targets, func(target string) bool { return d.cfg.Sends(m, target, topic) })
				selected, failure = selected || sent, cmp.Or(failure, err)
			}
			return selected, failure
		},
	})
}

func (d *Daemon) openLink(source *ingest.Source, f *flow, owner string, links int) *drain.Link {
	return drain.NewLink(drain.Options{
		Source: source, Target: d.clusterOptions(f.target, d.cfg.Memory/16/int64(links)), Config: d.cfg, Mirrors: f.mirrors,
		Spool: d.spool, Workspaces: d.workspaces, Log: d.log.With("source", f.source, "target", f.target),
		Owner: owner, Timings: d.timings, SendMemory: d.cfg.Memory / 4 / int64(links),
	}, d.changed)
}

func (d *Daemon) clusterOptions(name string, fetchMemory int64) kafka.Options {
	return clusters.Options(d.cfg, name, fetchMemory, d.timings)
}

// Timings gives the histograms, or nil if the configuration has no use for them.
func (d *Daemon) Timings() *metrics.Timings { return d.timings }

func clusterOptions(cfg *config.Config, name string, fetchMemory int64) kafka.Options {
	return clusters.Options(cfg, name, fetchMemory, nil)
}

// reportStranded names what is spooled for a source or topic that no mirror has.
func (d *Daemon) reportStranded() {
	used := map[*spool.Log]bool{}
	for _, source := range d.sources {
		for _, p := range source.Partitions() {
			for _, l := range p.Logs() {
				used[l] = true
			}
		}
	}
	stranded := slices.DeleteFunc(d.spool.Logs(), func(l *spool.Log) bool { return used[l] || l.Bytes() == 0 })
	for _, topic := range topicSizes(stranded) {
		d.log.Warn("the spool holds a backlog that no mirror selects; it is kept and takes up room",
			"source", topic.Source, "topic", topic.Topic, "bytes", topic.Bytes,
			"remedy", "restore the source's name and the whitelist, or stop and delete the topic's folders")
	}
}

// Run mirrors until ctx ends or, if once is set, until all that the sources held
// at the start is delivered or cannot be.
func (d *Daemon) Run(ctx context.Context, once bool) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	var wg sync.WaitGroup
	for _, source := range d.sources {
		wg.Go(func() { source.Run(running) })
	}
	for _, r := range d.retention {
		wg.Go(func() { r.Run(running) })
	}
	for _, link := range d.links {
		wg.Go(func() { link.Run(running) })
	}
	wg.Go(func() { d.keepSynced(running) })
	for _, h := range d.cfg.Heartbeats {
		if !once {
			wg.Go(func() { d.beat(running, h) })
		}
	}
	d.once.Store(once)
	wg.Go(func() { d.cleaner.Run(running) })
	var unfinished error
	if once {
		unfinished = d.awaitDelivery(running)
		stop()
	}
	wg.Wait()
	for _, source := range d.sources {
		source.Close()
	}
	return errors.Join(unfinished, d.incidents())
}

func (d *Daemon) keepSynced(ctx context.Context) {
	notices := notice.NewLogger(d.log)
	for pause.For(ctx, syncEvery) {
		err := d.spool.Sync()
		notices.Track(ctx, "sync", err, "cannot sync the spool; what was not synced is fetched again", "the spool syncs again")
		d.mu.Lock()
		d.syncErr = err
		d.growth.sample(d.spool)
		d.mu.Unlock()
	}
}

// Command carries out an operator's command on lanes.
func (d *Daemon) Command(ctx context.Context, c control.LaneCommand) []control.LaneOutcome {
	outcomes := make([][]control.LaneOutcome, len(d.links))
	var wg sync.WaitGroup
	for i, link := range d.links {
		wg.Go(func() { outcomes[i] = link.Command(ctx, c) })
	}
	wg.Wait()
	return slices.Concat(outcomes...)
}

// Clean carries out an operator's command on the cleaner, and reports on the
// partitions that it selects.
func (d *Daemon) Clean(_ context.Context, c control.CleanerCommand) []status.Cleaning {
	selects := func(id spool.Identity) bool { return c.Selects(id.Source, id.Topic, id.Partition) }
	if c.Selection == (control.Selection{}) {
		selects = nil
	}
	if c.Action != "" && !c.DryRun {
		d.cleaner.SetPaused(c.Action == control.Pause, selects)
	}
	return slices.DeleteFunc(d.cleaner.Status(), func(s status.Cleaning) bool { return !c.Selects(s.Source, s.Topic, s.Partition) })
}

// Close syncs and unlocks the spool. Run must have returned.
func (d *Daemon) Close() error { return d.spool.Close() }
