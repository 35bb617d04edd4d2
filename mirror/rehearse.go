package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/groups"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// drillRecords is how many offsets each scratch group reads of each partition.
const drillRecords = 1000

type drill struct {
	*target
	cfg        *config.Config
	workspaces *memory.Workspaces
	surveyed   map[state.Lane]*handover.Surveyed
	lanes      map[kafka.TopicPartition]state.Lane // by target partition
	report     status.Rehearsal
}

// Rehearse fails over into scratch groups, using nothing from the source, and
// then grades that against the source if it is up. It fences nothing, and with
// dryRun it makes nothing.
func Rehearse(ctx context.Context, cfg *config.Config, scope Scope, dryRun bool) (report status.Rehearsal, err error) {
	cfg, err = cfg.Resolved()
	if err != nil {
		return report, err
	}

	d := &drill{cfg: cfg, workspaces: memory.NewWorkspaces(cfg.Memory), lanes: map[kafka.TopicPartition]state.Lane{}}
	d.report.Time = time.Now().UTC()
	if d.target, err = openTarget(ctx, cfg, scope); err != nil {
		return report, err
	}
	defer d.Close()
	lanes, saved, err := d.groupLanes(scope, "")
	if err != nil {
		return report, err
	}
	if d.surveyed, err = handover.Survey(ctx, d.Cluster, d.store, lanes); err != nil {
		return report, err
	}
	for _, lane := range lanes {
		d.lanes[lane.Target()], d.report.Partitions = lane, append(d.report.Partitions, d.boundary(lane, d.surveyed[lane]))
	}
	if err := d.recover(ctx, saved, dryRun); err != nil {
		return report, err
	}
	d.report.Target, d.report.RecoverySeconds = d.Name, time.Since(d.report.Time).Seconds()
	if err := d.grade(ctx, scope, lanes); err != nil {
		d.report.NotGraded = err.Error()
	} else if d.report.Passed() && !dryRun {
		d.store.SaveDrill(lanes[0].Source, d.report.Time)
		return d.report, d.store.Flush(ctx)
	}
	return d.report, nil
}

// recover moves scratch twins of the groups, reads from where the broker then
// says that they stand, and removes them.
func (d *drill) recover(ctx context.Context, saved map[string]state.Group, dryRun bool) (err error) {
	prefix, twins := groups.ScratchPrefix+strings.ToLower(rand.Text()[:8])+"-", map[string]state.Group{}
	for name, group := range saved {
		twins[prefix+name] = group
	}
	for _, g := range (groups.Mover{Target: d.Cluster, Store: d.store, Lanes: d.surveyed, DryRun: dryRun}).Move(ctx, twins) {
		drilled := status.DrilledGroup{Group: g}
		drilled.Name = strings.TrimPrefix(g.Group, prefix)
		if !dryRun {
			err = errors.Join(err, d.read(ctx, &drilled), d.DeleteGroup(context.WithoutCancel(ctx), g.Group))
		}
		d.report.Groups = append(d.report.Groups, drilled)
	}
	return err
}

func (d *drill) read(ctx context.Context, g *status.DrilledGroup) error {
	commits, err := d.GroupCommits(ctx, g.Group.Group)
	for i, c := range g.Commits {
		tp := kafka.TopicPartition{Topic: c.TargetTopic, Partition: c.Partition}
		if from, committed := commits[tp]; committed && err == nil && c.SourceOffset >= 0 {
			g.Commits[i].TargetOffset = &from
			err = audit.Each(ctx, audit.Side{Cluster: d.Cluster}, d.workspaces, tp, from, min(from+drillRecords, d.surveyed[d.lanes[tp]].Span.End), func(*batch.Record) error {
				g.Read++
				return nil
			})
		}
	}
	return err
}

func (d *drill) grade(ctx context.Context, scope Scope, lanes []state.Lane) error {
	source, _, err := d.openSource(ctx, d.cfg, scope)
	if err != nil {
		return err
	}
	defer source.Close()
	if source.ID() != lanes[0].Source {
		return &kafka.WrongClusterError{Want: lanes[0].Source, Got: source.ID()}
	}
	origins := newOrigins(d.cfg, source.Name, source.ID(), func(string) string { return d.ID() })
	defer origins.Cluster.Close()
	audits, err := d.audits(ctx, d.cfg, source, origins, d.surveyed)
	if err != nil {
		return err
	}
	for _, lane := range lanes {
		if err := d.weighRisk(ctx, lane, audits[lane]); err != nil {
			return err
		}
	}
	for i := range d.report.Groups {
		if err := d.gradeGroup(ctx, source, &d.report.Groups[i], audits); err != nil {
			return err
		}
	}
	return nil
}

// weighRisk counts the records that a failover at the drill's start would have lacked.
func (d *drill) weighRisk(ctx context.Context, lane state.Lane, a audit.Lane) error {
	if err := cmp.Or(a.Surveyed.Err, a.Source.Span.Err); err != nil || len(a.Surveyed.Map) == 0 {
		return err
	}
	next := a.Surveyed.Map[len(a.Surveyed.Map)-1].Next
	return audit.Each(ctx, a.Source, d.workspaces, lane.From(), max(next, a.Source.Span.Start), a.Source.Span.End, func(r *batch.Record) error {
		if age := d.report.Time.Sub(time.UnixMilli(r.Timestamp)).Seconds(); age >= 0 {
			if d.report.AtRiskRecords++; r.Timestamp >= 0 {
				d.report.AtRiskSeconds = max(d.report.AtRiskSeconds, age)
			}
		}
		return nil
	})
}

// gradeGroup counts from the group's commits on the source now, and compares what
// its twin read with the source's records.
func (d *drill) gradeGroup(ctx context.Context, source *kafka.Cluster, g *status.DrilledGroup, audits map[state.Lane]audit.Lane) error {
	now, err := source.GroupCommits(ctx, g.Name)
	if err != nil {
		return err
	}
	for _, c := range g.Commits {
		lane := d.lanes[kafka.TopicPartition{Topic: c.TargetTopic, Partition: c.Partition}]
		a := audits[lane]
		if c.TargetOffset == nil {
			continue
		}
		a.From, a.To = c.SourceOffset, c.SourceOffset+drillRecords
		compared := a.Compare(ctx)
		if g.Wrong += compared.Different; compared.Error != "" {
			return errors.New(compared.Error)
		}
		if commit, ok := now[lane.From()]; ok {
			right, _ := a.Surveyed.Map.Translate(commit)
			ahead := a.Surveyed.Map.Before(*c.TargetOffset).Count() - a.Surveyed.Map.Before(right.Offset).Count()
			g.Skipped, g.Repeated = g.Skipped+max(0, ahead), g.Repeated+max(0, -ahead)
		}
	}
	return nil
}
