package failover

// Records that never left the old source before a failover.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/internal/vfs"
	"mirrord/mirror/internal/audit"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/spool/batch"
)

// StrandedPolicy says what becomes of records that never left the old source.
type StrandedPolicy string

// The policies. With none, a failback only lists such records.
const (
	ExportStranded  StrandedPolicy = "export"
	DeliverStranded StrandedPolicy = "deliver"
	DiscardStranded StrandedPolicy = "discard"
)

// eachStranded visits the old source's own records among some offsets.
func (f *failback) eachStranded(ctx context.Context, s status.Stranded, visit func(*batch.Record) error) error {
	side := audit.Side{Cluster: f.source.Cluster, Echoes: f.source.origins.Echoes}
	return audit.Each(ctx, side, f.workspaces, kafka.TopicPartition{Topic: s.Topic, Partition: s.Partition}, s.From, s.To, visit)
}

// listStranded finds each lane's stranded records, in the order of the lanes.
func (f *failback) listStranded(ctx context.Context) ([]status.Stranded, error) {
	spans := f.source.Spans(ctx, sourcePartitions(f.lanes))
	var all []status.Stranded
	for _, lane := range f.lanes {
		s, err := f.countStranded(ctx, lane, spans[lane.From()])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", lane.From(), err)
		}
		all = append(all, s)
	}
	return all, nil
}

func (f *failback) countStranded(ctx context.Context, lane claim.Lane, span kafka.Span) (status.Stranded, error) {
	current, _ := f.target.store.Current(lane)
	s := status.Stranded{Topic: lane.Topic, Partition: lane.Partition, From: current.Position.Next, To: span.End}

	route, err := f.source.Metadata().Route(lane.From())
	switch {
	case err != nil:
		return s, err
	case span.Err != nil:
		return s, span.Err
	case route.TopicID.Differs(current.Position.TopicID) || span.End < s.From:
		return s, errors.New("the old source no longer has all that was mirrored from it; mirror into a new topic there instead")
	}

	err = f.eachStranded(ctx, s, func(*batch.Record) error {
		s.Records++
		return nil
	})
	return s, err
}

// settleStranded applies the policy, and moves every lane past its stranded records.
func (f *failback) settleStranded(ctx context.Context, all []status.Stranded) error {
	some := slices.ContainsFunc(all, func(s status.Stranded) bool { return s.Records > 0 })
	if some && f.opt.Stranded == "" {
		return fmt.Errorf("%w: some records never left %s; choose --stranded deliver, export or discard", ErrUnfinished, f.source.Name)
	}
	if some && f.opt.Stranded == ExportStranded {
		err := appendDurably(vfs.OS{}.SyncDir, f.opt.ExportFile, func(file io.Writer) error { return f.export(ctx, file, all) })
		if err != nil {
			return err
		}
	}

	for i, s := range all {
		if s.From >= s.To {
			continue
		}
		if err := f.settle(ctx, f.lanes[i], s); err != nil {
			return err
		}
	}
	return nil
}

// appendDurably returns only once a power cut can lose neither the bytes nor the file's
// name. The records in it are given up right afterwards.
func appendDurably(syncDir func(string) error, name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}

	buffered := bufio.NewWriter(file)
	if err := errors.Join(write(buffered), buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return syncDir(filepath.Dir(name))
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

func (f *failback) export(ctx context.Context, file io.Writer, all []status.Stranded) error {
	encoder := json.NewEncoder(file)
	for _, s := range all {
		err := f.eachStranded(ctx, s, func(r *batch.Record) error {
			e := exported{Topic: s.Topic, Partition: s.Partition, Offset: r.Offset, Timestamp: r.Timestamp}
			e.Key, e.Value, _ = r.KeyValue() // Headers gives the same error
			if err := r.Headers(func(key, value []byte) { e.Headers = append(e.Headers, [2][]byte{key, value}) }); err != nil {
				return err
			}
			return encoder.Encode(e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settle moves a lane, still promoted, past its stranded records.
func (f *failback) settle(ctx context.Context, lane claim.Lane, s status.Stranded) error {
	request := &handover.Request{Lane: lane}
	if err := f.target.claimOrFail(ctx, f.forward, request); err != nil {
		return err
	}
	stream := claim.NewStream(request.Author)

	switch {
	case s.Records == 0:
	case f.opt.Stranded == DeliverStranded:
		// After a failure the claim stays open, so the next run fences and reconciles it.
		if err := f.deliverLate(ctx, stream, s.To); err != nil {
			return fmt.Errorf("deliver %s late: %w", lane.From(), err)
		}
	default:
		stream.Record(claim.Incident{Kind: claim.Skipped, From: stream.Position.Next, To: s.To, Lost: s.Records}, time.Now())
	}

	// The leader epoch of these offsets is not known here, so the next daemon checks none.
	stream.PassOver(s.To, -1)
	stream.Close(nil)
	f.target.store.Save(stream.Author)
	return f.target.store.Sync(ctx)
}
