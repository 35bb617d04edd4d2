package failover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/internal/status"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/claim"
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
	surveyed   map[claim.Lane]*handover.Surveyed
	lanes      map[kafka.TopicPartition]claim.Lane // by target partition
	report     status.Rehearsal
}

// Rehearse fails over into scratch groups, using nothing from the source, and
// then grades that against the source if it is up.
func Rehearse(ctx context.Context, cfg *config.Config, scope Scope, dryRun bool) (status.Rehearsal, error) {
	began := time.Now().UTC()
	t, err := openTarget(ctx, cfg, scope)
	if err != nil {
		return status.Rehearsal{}, err
	}
	defer t.Close()
	lanes, saved, err := t.groupLanes(scope, "")
	if err != nil {
		return status.Rehearsal{}, err
	}
	surveyed, err := handover.Survey(ctx, t.Cluster, t.store, lanes)
	if err != nil {
		return status.Rehearsal{}, err
	}

	d := &drill{
		target:     t,
		cfg:        cfg,
		workspaces: memory.NewWorkspaces(cfg.Memory),
		surveyed:   surveyed,
		lanes:      map[kafka.TopicPartition]claim.Lane{},
		report:     status.Rehearsal{Time: began, Target: t.Name},
	}
	for _, lane := range lanes {
		d.lanes[lane.Target()] = lane
		d.report.Partitions = append(d.report.Partitions, t.boundary(lane, surveyed[lane]))
	}
	if err := d.moveScratchGroups(ctx, saved, dryRun); err != nil {
		return status.Rehearsal{}, err
	}
	d.report.RecoverySeconds = time.Since(began).Seconds()

	if err := d.grade(ctx, scope, lanes); err != nil {
		d.report.NotGraded = err.Error()
		return d.report, nil
	}
	if !d.report.Passed() || dryRun {
		return d.report, nil
	}
	t.store.SaveDrill(lanes[0].Source, began)
	return d.report, t.store.Flush(ctx)
}

// moveScratchGroups moves twins of the groups, reads from where the broker then says that
// they stand, and removes them.
func (d *drill) moveScratchGroups(ctx context.Context, saved map[string]state.Group, dryRun bool) error {
	prefix := groups.ScratchPrefix + strings.ToLower(rand.Text()[:8]) + "-"
	twins := map[string]state.Group{}
	for name, group := range saved {
		twins[prefix+name] = group
	}

	var failures error
	mover := groups.Mover{Target: d.Cluster, Store: d.store, Lanes: d.surveyed, DryRun: dryRun}
	for _, g := range mover.Move(ctx, twins) {
		drilled := status.DrilledGroup{Group: g, Name: strings.TrimPrefix(g.Group, prefix)}
		if !dryRun {
			readErr := d.read(ctx, &drilled)
			deleteErr := d.DeleteGroup(context.WithoutCancel(ctx), g.Group)
			failures = errors.Join(failures, readErr, deleteErr)
		}
		d.report.Groups = append(d.report.Groups, drilled)
	}
	return failures
}

func (d *drill) read(ctx context.Context, g *status.DrilledGroup) error {
	commits, err := d.GroupCommits(ctx, g.Group.Group)
	if err != nil {
		return err
	}

	for i, c := range g.Commits {
		tp := kafka.TopicPartition{Topic: c.TargetTopic, Partition: c.Partition}
		from, committed := commits[tp]
		if !committed || c.SourceOffset < 0 {
			continue
		}
		g.Commits[i].TargetOffset = &from

		to := min(from+drillRecords, d.surveyed[d.lanes[tp]].Span.End)
		err := audit.Each(ctx, audit.Side{Cluster: d.Cluster}, d.workspaces, tp, from, to, func(*batch.Record) error {
			g.Read++
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) grade(ctx context.Context, scope Scope, lanes []claim.Lane) error {
	from, err := d.openSource(ctx, d.cfg, scope)
	if err != nil {
		return err
	}
	defer from.Close()
	if from.ID() != lanes[0].Source {
		return &kafka.WrongClusterError{Want: lanes[0].Source, Got: from.ID()}
	}
	audits, err := d.audits(ctx, d.cfg, from, d.surveyed)
	if err != nil {
		return err
	}

	dropDeleted(ctx, from, audits)
	if len(audits) == 0 {
		return errors.New("the source has deleted every one of the topics")
	}

	for lane, a := range audits {
		if err := d.countAtRisk(ctx, lane, a); err != nil {
			return err
		}
	}
	for i := range d.report.Groups {
		if err := d.gradeGroup(ctx, from, &d.report.Groups[i], audits); err != nil {
			return err
		}
	}
	return nil
}

// dropDeleted leaves out the lanes whose source topic is deleted. They can be failed over, but
// there is nothing to grade that against.
func dropDeleted(ctx context.Context, from *source, audits map[claim.Lane]audit.Lane) {
	unlisted := map[kafka.TopicPartition]kafka.TopicID{}
	for lane := range audits {
		if !from.Metadata().Lists(lane.From()) {
			unlisted[lane.From()] = ""
		}
	}

	objections := from.ConfirmDeleted(ctx, unlisted)
	maps.DeleteFunc(audits, func(lane claim.Lane, _ audit.Lane) bool {
		objection, asked := objections[lane.From()]
		return asked && objection == nil
	})
}

// countAtRisk counts the records that a failover at the drill's start would have lacked.
func (d *drill) countAtRisk(ctx context.Context, lane claim.Lane, a audit.Lane) error {
	if err := cmp.Or(a.Surveyed.Err, a.Source.Span.Err); err != nil || len(a.Surveyed.Map) == 0 {
		return err
	}

	return audit.Each(ctx, a.Source, d.workspaces, lane.From(), a.Surveyed.Map.Last().Next, a.Source.Span.End, func(r *batch.Record) error {
		age := d.report.Time.Sub(time.UnixMilli(r.Timestamp)).Seconds()
		if age < 0 {
			return nil
		}
		d.report.AtRiskRecords++
		if r.Timestamp >= 0 {
			d.report.AtRiskSeconds = max(d.report.AtRiskSeconds, age)
		}
		return nil
	})
}

// gradeGroup counts from the group's offsets on the source now, and compares what
// its twin read with the source's records.
func (d *drill) gradeGroup(ctx context.Context, from *source, g *status.DrilledGroup, audits map[claim.Lane]audit.Lane) error {
	now, err := from.GroupCommits(ctx, g.Name)
	if err != nil {
		return err
	}

	for _, c := range g.Commits {
		if c.TargetOffset == nil {
			continue
		}
		lane := d.lanes[kafka.TopicPartition{Topic: c.TargetTopic, Partition: c.Partition}]
		a, onSource := audits[lane]
		if !onSource {
			continue
		}
		a.From = c.SourceOffset
		a.To = c.SourceOffset + drillRecords

		compared := a.Compare(ctx)
		g.Wrong += compared.Different
		if compared.Error != "" {
			return errors.New(compared.Error)
		}

		if offset, committed := now[lane.From()]; committed {
			m := a.Surveyed.Map
			right, _ := m.Translate(offset)
			ahead := m.Before(*c.TargetOffset).Count() - m.Before(right.Offset).Count()
			g.Skipped += max(0, ahead)
			g.Repeated += max(0, -ahead)
		}
	}
	return nil
}
