package mirror

// Records that never left the old source before a failover.

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"strconv"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

const (
	lateBatchBytes = 256 << 10
	// maxNewerKeys bounds the keys written on one promoted partition.
	maxNewerKeys = 8 << 20
)

// eachStranded visits the old source's own records from a lane's position on.
func (f *failback) eachStranded(ctx context.Context, lane state.Lane, from, to int64, visit func(*batch.Record) error) error {
	return audit.Each(ctx, audit.Side{Cluster: f.source, Echoes: f.origins.Echoes}, f.workspaces, lane.From(), from, to, visit)
}

// list finds each lane's stranded records.
func (f *failback) list(ctx context.Context) (all []status.Stranded, err error) {
	spans := f.source.Spans(ctx, sourcePartitions(f.lanes))
	for _, lane := range f.lanes {
		claim, _ := f.store.Current(lane)
		span := spans[lane.From()]
		s := status.Stranded{Topic: lane.Topic, Partition: lane.Partition, From: claim.Position.Next, To: span.End}
		route, err := f.source.Metadata().Route(lane.From())
		if err = cmp.Or(err, span.Err); err == nil && (route.TopicID.Differs(claim.Position.TopicID) || span.End < s.From) {
			err = errors.New("the old source no longer has all that was mirrored from it; mirror into a new topic there instead")
		}
		if err == nil {
			err = f.eachStranded(ctx, lane, max(s.From, span.Start), s.To, func(*batch.Record) error {
				s.Records++
				return nil
			})
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", lane.From(), err)
		}
		all = append(all, s)
	}
	return all, nil
}

// exported is one line of an export. JSON gives the bytes in base64.
type exported struct {
	Topic     string      `json:"topic"`
	Partition int32       `json:"partition"`
	Offset    int64       `json:"offset"`
	Timestamp int64       `json:"timestamp"`
	Key       []byte      `json:"key"`
	Value     []byte      `json:"value"`
	Headers   [][2][]byte `json:"headers"`
}

// export writes the stranded records, durably, before any is given up.
func (f *failback) export(ctx context.Context, all []status.Stranded) (err error) {
	file, err := os.OpenFile(f.opt.ExportFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	for i, s := range all {
		err = cmp.Or(err, f.eachStranded(ctx, f.lanes[i], s.From, s.To, func(r *batch.Record) error {
			e := exported{Topic: s.Topic, Partition: s.Partition, Offset: r.Offset, Timestamp: r.Timestamp}
			e.Key, e.Value, _ = r.KeyValue() // Headers gives the same error
			if err := r.Headers(func(key, value []byte) { e.Headers = append(e.Headers, [2][]byte{key, value}) }); err != nil {
				return err
			}
			return encoder.Encode(e)
		}))
	}
	return errors.Join(err, out.Flush(), file.Sync(), file.Close())
}

// settle moves a lane, still promoted, past its stranded records.
func (f *failback) settle(ctx context.Context, lane state.Lane, s status.Stranded) error {
	requests, err := f.take(ctx, f.target, f.forward, []*handover.Request{{Lane: lane}})
	if err != nil {
		return err
	}
	w := requests[0].Writer
	if f.opt.Stranded == DeliverStranded && s.Records > 0 {
		if err := f.deliverLate(ctx, w, s.To); err != nil {
			return fmt.Errorf("deliver %s late: %w", lane.From(), err) // the claim stays open, so the next run reconciles
		}
	} else if s.Records > 0 {
		w.Record(state.Incident{Kind: state.Skipped, From: w.Position.Next, To: s.To, Lost: s.Records})
	}
	// The epoch of these offsets is not known here, so the next daemon checks none.
	w.Position.Next, w.Closed = max(w.Position.Next, s.To), true
	w.Position.Epochs.Note(w.Position.Next-1, -1)
	w.Save()
	return f.store.Sync(ctx)
}

// deliverLate sends stranded records one batch at a time. On a compacted topic it
// leaves out the keys that were written since, whose values are newer.
func (f *failback) deliverLate(ctx context.Context, w *state.Writer, to int64) error {
	route, err := f.Metadata().Route(w.Lane.Target())
	settings := f.TopicSettings(ctx, []string{w.Lane.TargetTopic})[w.Lane.TargetTopic]
	newer, seed := map[uint64]bool{}, maphash.MakeSeed()
	if err = cmp.Or(err, settings.Err); err == nil && compacts(settings) {
		err = audit.Each(ctx, audit.Side{Cluster: f.Cluster, Echoes: leavingOut(f.store.Mirrored)}, f.workspaces, w.Lane.Target(), w.Boundary, w.Base, func(r *batch.Record) error {
			key, _, err := r.KeyValue()
			if newer[maphash.Bytes(seed, key)] = true; len(newer) > maxNewerKeys {
				return fmt.Errorf("over %d keys were written since the failover; export the stranded records instead", maxNewerKeys)
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	limit, _ := strconv.Atoi(settings.Effective["max.message.bytes"])
	var space batch.Workspace
	err = f.eachStranded(ctx, w.Lane, w.Position.Next, to, func(r *batch.Record) error {
		if key, _, _ := r.KeyValue(); key != nil && newer[maphash.Bytes(seed, key)] {
			return nil
		}
		if space.Size()+r.Size() > min(lateBatchBytes, limit/2) {
			if err := f.sendLate(ctx, w, route, &space); err != nil {
				return err
			}
		}
		w.Plan(w.Settled+int64(space.Count()), r.Offset)
		renumbered := *r
		renumbered.Offset = int64(space.Count())
		space.Add(&renumbered)
		return nil
	})
	if err != nil {
		return err
	}
	return f.sendLate(ctx, w, route, &space)
}

func (f *failback) sendLate(ctx context.Context, w *state.Writer, route kafka.Route, space *batch.Workspace) error {
	count := int64(space.Count())
	if count == 0 {
		return nil
	}
	b, err := space.Finish(nil, batch.Compression{}, nil)
	if w.Save(); err == nil {
		err = f.store.Flush(ctx)
	}
	if err != nil {
		return err
	}
	batch.Batch(b).Stamp(w.ID.Producer.ID, w.ID.Producer.Epoch, state.WireSequence(w.Settled))
	offset, err := f.ProduceOne(ctx, route, b)
	if err != nil {
		return err
	} else if offset < w.Checked {
		return errors.New("the target has lost records")
	}
	last, _ := w.Planned(w.Settled + count - 1)
	w.Acknowledge(count, offset, last+1)
	return nil
}
