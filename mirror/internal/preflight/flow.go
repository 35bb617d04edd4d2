package preflight

// One mirror to one target: its topics and the rights that it needs.

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/fleet"
	"mirrord/mirror/internal/state"
	"mirrord/mirror/internal/topics"
)

const kindACL = "ACL"

type flow struct {
	*check
	mirror         *config.Mirror
	source, target *kafka.Cluster // target is nil if it does not answer
	targetName     string
}

func (f *flow) run(ctx context.Context) {
	names := f.choose()
	chosen := slices.Sorted(maps.Keys(names))
	f.demand(ctx, f.source, chosen, false, kafka.OpRead)
	f.lookForNamed(ctx)
	if group := f.mirror.CommitGroup; group != "" {
		f.demandGroup(ctx, f.source, group, kafka.OpRead)
	} else if group := f.mirror.Start.Group; group != "" {
		f.demandGroup(ctx, f.source, group, kafka.OpDescribe)
	}
	if f.target == nil {
		return
	}
	f.demand(ctx, f.target, append(slices.Collect(maps.Values(names)), state.Topic), true, kafka.OpRead, kafka.OpWrite)
	if f.target.Metadata().Topics[state.Topic] == nil {
		f.tryCreating(ctx, kafka.NewTopic{Name: state.Topic, Partitions: 1})
	}
	if err := f.target.TryTransactionalID(ctx, "mirrord-"+f.source.ID()); err != nil {
		f.find(true, kindACL, f.targetName, "Write on transactional ids with the prefix mirrord- is not granted, so a killed daemon cannot be fenced and may repeat records")
	}
	f.checkExtras(ctx)
	onSource, onTarget := f.source.TopicSettings(ctx, chosen), f.target.TopicSettings(ctx, slices.Collect(maps.Values(names)))
	for _, topic := range chosen {
		want := topics.Want{
			Name: names[topic], Partitions: int32(len(f.source.Metadata().Partitions(topic))), Settings: onSource[topic].Own,
			Forced: f.cfg.ClassOf(topic).TargetConfigs, Mirror: f.mirror,
		}
		f.compare(ctx, topic, want, onSource[topic], onTarget[want.Name])
	}
}

// choose lists every topic, and gives the target's names of those that are mirrored.
func (f *flow) choose() map[string]string {
	m, names := f.mirror, map[string]string{}
	for topic := range f.source.Metadata().Topics {
		why, slow := m.Topics.Excludes(topic)
		name, illegal := m.Rename.Apply(m.Source, topic)
		_, isCopy := m.Rename.Undo(m.Source, topic)
		switch {
		case slow != nil:
			f.find(false, "pattern", topic, slow.Error())
		case why != "":
		case !f.cfg.Sends(m, f.targetName, topic):
			why = "its name shows a copy that the target has already"
		case illegal != nil:
			why = "its name on the target would be illegal"
			f.find(false, "name", topic, illegal.Error())
		case isCopy && f.target != nil && f.target.ID() == f.source.ID():
			why = "it would be copied without end"
			f.find(false, "loop", topic, "source and target are the same cluster; correct the brokers, or keep the new names out of the whitelist")
		}
		choice := status.Choice{Source: m.Source, Target: f.targetName, Topic: topic, Reason: why}
		if why == "" {
			choice.TargetTopic, choice.Reason, names[topic] = name, "the whitelist matches it", name
		}
		f.Topics = append(f.Topics, choice)
	}
	return names
}

var plainName = regexp.MustCompile(`^[\w.-]+$`)

// lookForNamed asks after the topics that the whitelist spells out, since a broker
// does not list those that we may not describe.
func (f *flow) lookForNamed(ctx context.Context) {
	unseen := strings.Split(strings.ReplaceAll(f.mirror.Topics.Whitelist.String(), `\.`, "."), "|")
	if slices.ContainsFunc(unseen, func(name string) bool { return strings.ContainsAny(name, "()[]") }) {
		unseen = nil
	}
	unseen = slices.DeleteFunc(unseen, func(name string) bool { return !plainName.MatchString(name) || f.source.Metadata().Topics[name] != nil })
	rights, _ := f.source.TopicRights(ctx, unseen) // the demands before this have reported a failure
	for _, name := range unseen {
		if kafka.Is(rights[name].Err, kafka.ErrTopicAuthorizationFailed) {
			f.find(false, kindACL, name, "Read is not granted on "+f.source.Name)
		} else {
			f.find(true, "topic", name, f.source.Name+" has no such topic yet")
		}
	}
}

// demand reports the operations that are not granted. Those on a topic that does not
// exist yet cannot be asked about.
func (f *flow) demand(ctx context.Context, c *kafka.Cluster, names []string, mayBeMissing bool, operations ...kafka.Operation) {
	rights, err := c.TopicRights(ctx, names)
	if err != nil {
		f.find(false, kafka.StageKafka, c.Name, err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(rights)) {
		for _, op := range operations {
			if r := rights[name]; !r.Allows(op) && (!mayBeMissing || !kafka.Is(r.Err, kafka.ErrUnknownTopicOrPartition)) {
				f.find(false, kindACL, name, op.String()+" is not granted on "+c.Name)
			}
		}
	}
}

func (f *flow) demandGroup(ctx context.Context, c *kafka.Cluster, name string, op kafka.Operation) {
	if g := c.DescribeGroup(ctx, name); kafka.Is(g.Err, kafka.ErrGroupAuthorizationFailed) || g.Err == nil && !g.Allows(op) {
		f.find(false, kindACL, "group "+name, op.String()+" is not granted on "+c.Name)
	} else if g.Members > 0 && name == f.mirror.CommitGroup {
		f.find(true, "group", name, "it has members; mirrord waits until MirrorMaker has stopped")
	}
}

func (f *flow) checkExtras(ctx context.Context) {
	m := f.mirror
	if m.Start.MM2 {
		f.demand(ctx, f.target, []string{m.MM2.OffsetsTopic}, true, kafka.OpRead)
		if f.target.Metadata().Topics[m.MM2.OffsetsTopic] == nil {
			f.find(true, "start", m.MM2.OffsetsTopic, "MirrorMaker 2 has stored no offsets on "+f.targetName+", so there is nothing to resume from")
		}
	}
	if f.cfg.Fleet != "" {
		f.demandGroup(ctx, f.target, fleet.GroupName(f.cfg.Fleet, f.source.ID()), kafka.OpRead)
	}
	if m.Groups != nil {
		groups, _ := f.source.Groups(ctx) // a broker that does not answer has been reported
		for _, name := range slices.Sorted(maps.Keys(groups)) {
			if m.Follows(name) && !m.SaveGroupsOnly {
				f.demandGroup(ctx, f.target, name, kafka.OpRead)
			}
		}
	}
	for _, c := range []*kafka.Cluster{f.source, f.target} {
		if !m.SyncACLs {
			break
		} else if _, err := c.TopicACLs(ctx); kafka.Is(err, kafka.ErrClusterAuthorizationFailed) {
			f.find(true, kindACL, c.Name, "Describe on the cluster is not granted, so ACLs cannot be synced")
		}
	}
}

func (f *flow) tryCreating(ctx context.Context, topic kafka.NewTopic) kafka.Settings {
	s := f.target.TryTopic(ctx, topic)
	if kafka.Is(s.Err, kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed) {
		f.find(false, kindACL, topic.Name, "Create is not granted on "+f.targetName)
	} else if s.Err != nil {
		f.find(false, "topic", topic.Name, fmt.Sprintf("it cannot be created on %s: %v", f.targetName, s.Err))
	}
	return s
}
