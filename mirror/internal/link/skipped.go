package link

// Keeping the records that are skipped, by an operator's command or under on_refusal: skip.

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/reader"
)

const (
	skippedPrefix = "skipped-"
	// Without an operator's command, a source's skipped records are kept only up to this
	// many, and up to one part in skippedParts of the spool.
	maxSkipped   = 1000
	skippedParts = 32
)

// skipped is the note that keeps what was skipped.
type skipped struct {
	Target    string `json:"target"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Batch is a v2 record batch that holds the record.
	Batch []byte `json:"batch"`
}

// keepSkipped implements lane.Env.KeepSkipped, in the spool directory.
func (k *Link) keepSkipped(l *lane.Lane, blocker reader.Blocker, automatic bool) error {
	if blocker.Batch == nil || l.Policy.MaxAge > 0 { // the file would outlive the deadline
		return nil
	}
	data, err := json.Marshal(skipped{Target: k.Target, Topic: l.From.Topic, Partition: l.From.Partition, Offset: blocker.From, Batch: blocker.Batch})
	if err != nil {
		return err
	}

	_, limit := k.Spool.Usage()
	count, bytes := k.Spool.Recount(k.Source, skippedPrefix)
	full := count >= maxSkipped || bytes+int64(len(data)) > limit/skippedParts
	if automatic && full {
		remedy := slog.String("remedy", "move "+filepath.Join(k.Source, skippedPrefix+"*.json")+" elsewhere")
		k.env.Notices.Post("skipped", slog.LevelWarn, "skipped records are no longer kept in the spool directory", "they have used up their part of it", remedy)
		return nil
	}
	k.env.Notices.Clear("skipped", "skipped records are kept again")

	name := fmt.Sprintf("%s%d-%d", skippedPrefix, time.Now().UnixNano(), blocker.From)
	if err := k.Spool.SaveNote(k.Source, name, data); err != nil {
		return fmt.Errorf("keep the record before skipping it: %w", err)
	}
	k.Log.Info("kept a skipped record in the spool directory",
		"topic", l.From.Topic, "partition", l.From.Partition, "file", filepath.Join(k.Source, name+".json"))
	return nil
}
