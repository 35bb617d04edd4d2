// Package state is the state topic on a target: who writes each lane, and which
// source offset each delivered record had. docs/state-format.md has the layout.
package state

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"mirrord/internal/kafka"
	"mirrord/spool"
)

// Topic is the state topic's name.
const Topic = "__mirrord_state"

// formatVersion begins every key.
const formatVersion = "1"

// Lane is one source partition on its way to one target topic.
type Lane struct {
	Source      string // the source's cluster id
	Topic       string
	Partition   int32
	TargetTopic string
}

// Target is the partition that the lane writes to.
func (l Lane) Target() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: l.TargetTopic, Partition: l.Partition}
}

// From is the partition that the lane reads.
func (l Lane) From() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: l.Topic, Partition: l.Partition}
}

// Name tells the lane from the others of its source.
func (l Lane) Name() string { return fmt.Sprintf("%s/%d/%s", l.Topic, l.Partition, l.TargetTopic) }

func (l Lane) key(kind string) string {
	return fmt.Sprintf("%s/%s", plainKey(kind, l.Source), l.Name())
}

// ClaimID orders the claims on a lane. Era rises when the producer id changes,
// since epochs of different ids cannot be compared.
type ClaimID struct {
	Era      int32          `json:"era"`
	Producer kafka.Producer `json:"producer"`
}

// Compare orders claims from old to new.
func (id ClaimID) Compare(other ClaimID) int {
	return cmp.Or(cmp.Compare(id.Era, other.Era), cmp.Compare(id.Producer.ID, other.Producer.ID),
		cmp.Compare(id.Producer.Epoch, other.Producer.Epoch))
}

func (id ClaimID) String() string {
	return fmt.Sprintf("%d.%d.%d", id.Era, id.Producer.ID, id.Producer.Epoch)
}

// Position is a place in a source partition.
type Position struct {
	// Lineage counts the times that the source's offsets began anew for this lane.
	Lineage int           `json:"lineage,omitempty"`
	TopicID kafka.TopicID `json:"topic_id,omitempty"`
	// Log is the spool log known to hold this lineage. Any other must be checked.
	Log string `json:"log,omitempty"`
	// Next is the first offset that is neither delivered nor passed over.
	Next   int64        `json:"next"`
	Epochs spool.Epochs `json:"epochs,omitempty"`
}

// Hold is a reason, kept across restarts, for a lane to send nothing.
type Hold string

// The holds.
const (
	Paused   Hold = "paused"   // by an operator
	Halted   Hold = "halted"   // by on_loss
	Promoted Hold = "promoted" // by a failover
)

// Standing is what a claim inherits from the one before.
type Standing struct {
	Hold    Hold `json:"hold,omitempty"`
	Foreign bool `json:"foreign,omitempty"` // someone else has written to the target partition
	// ForeignEnd is a target offset from which on no such record has been seen.
	ForeignEnd int64 `json:"foreign_end,omitempty"`
	// Overtaken is the target offset after which a takeover found such records, until
	// the lane has looked whether MirrorMaker wrote them.
	Overtaken *int64     `json:"overtaken,omitempty"`
	Interlude *Interlude `json:"interlude,omitempty"`
	// Boundary is the first target offset after the last promotion.
	Boundary int64 `json:"boundary,omitempty"`
	Lost     int64 `json:"lost,omitempty"`
	Repeated int64 `json:"repeated,omitempty"`
}

// Interlude is the source offsets [From, To) that MirrorMaker copied after a rollback,
// to somewhere in the target's [Target, TargetEnd).
type Interlude struct {
	From      int64 `json:"from"`
	To        int64 `json:"to"`
	Target    int64 `json:"target"`
	TargetEnd int64 `json:"target_end"`
}

// Claim is one epoch's hold on a lane. Only its author writes it.
type Claim struct {
	ID       ClaimID       `json:"-"`
	Owner    string        `json:"owner"`
	Fleet    string        `json:"fleet,omitempty"`
	Source   string        `json:"source"` // the source's name in the owner's configuration
	TargetID kafka.TopicID `json:"target_id,omitempty"`
	// Started is stored before anything is sent. The rest is set only with it.
	Started bool `json:"started,omitempty"`
	// Closed promises that nothing past Settled has landed or ever will.
	Closed bool `json:"closed,omitempty"`

	// Released says that the author has given the lane up for another daemon to take.
	Released bool `json:"released,omitempty"`
	// Keyed says that records are placed by key. Only Position tells of its progress.
	Keyed bool `json:"keyed,omitempty"`

	Prior *Prior `json:"prior,omitempty"`
	// Cut voids what earlier claims delivered from this target offset on.
	Cut *int64 `json:"cut,omitempty"`
	// From and Base are where sequence 0 stands, unless a step says otherwise.
	From int64 `json:"from"`
	Base int64 `json:"base"`

	// Settled sequences have landed, and the target is accounted for below Checked.
	Settled  int64    `json:"settled"`
	Checked  int64    `json:"checked"`
	Position Position `json:"position"`
	// Then is where the next claim starts, if not where this one ends.
	Then *Position `json:"then,omitempty"`
	Standing
}

// MemberOf gives the daemon's name in a fleet's owner, which also names the process.
func MemberOf(owner string) string {
	name, _, _ := strings.Cut(owner, "/")
	return name
}

// Prior is a claim's final word on the one before it, whose author may have
// died before it knew what had landed.
type Prior struct {
	ID      ClaimID `json:"id"`
	Settled int64   `json:"settled"`
	Next    int64   `json:"next"`
	// Late is the origin of the anchors that the successor found.
	Late Step `json:"late"`
}

// IncidentKind says which way a promise could not be kept.
type IncidentKind string

// The kinds of incident.
const (
	SourceRemoved   IncidentKind = "source_records_removed"
	SourceTruncated IncidentKind = "source_truncated"
	SourceRecreated IncidentKind = "source_recreated"
	TargetTruncated IncidentKind = "target_truncated"
	Reseeded        IncidentKind = "reseeded"
	ForeignWriter   IncidentKind = "foreign_writer"
	Repeats         IncidentKind = "records_repeated"
	Dropped         IncidentKind = "dropped_by_retention"
	Skipped         IncidentKind = "skipped_by_operator"
)

// Incident is a durable note about the source offsets [From, To).
type Incident struct {
	Kind     IncidentKind `json:"kind"`
	Time     time.Time    `json:"time"`
	Lineage  int          `json:"lineage,omitempty"`
	From     int64        `json:"from"`
	To       int64        `json:"to"`
	Lost     int64        `json:"lost,omitempty"`
	Repeated int64        `json:"repeated,omitempty"`
}

func (i Incident) name() string { return fmt.Sprintf("%s.%d.%d", i.Kind, i.Lineage, i.From) }

// The kinds of record, which are the second part of a key.
const (
	kindClaim    = "claim"
	kindPlan     = "plan"
	kindAnchors  = "anchors"
	kindLate     = "late"
	kindIncident = "incident"
	kindOwner    = "owner"
	kindProducer = "producer"
	kindGroup    = "group"
	kindReport   = "report"
	kindDrill    = "drill"
)

func claimKey(kind string, lane Lane, id ClaimID) string { return lane.key(kind) + "/" + id.String() }

func chunkKey(kind string, lane Lane, id ClaimID, c chunk) string {
	return fmt.Sprintf("%s/%d", claimKey(kind, lane, id), c.first.Seq)
}

func plainKey(kind, name string) string {
	return formatVersion + "/" + kind + "/" + url.PathEscape(name)
}

// Harmful reports whether the kind means that the copy is not the source's.
func (k IncidentKind) Harmful() bool { return k != ForeignWriter && k != Reseeded && k != Skipped }

// Describe says what happened and what the lane does about it.
func (k IncidentKind) Describe() string {
	return map[IncidentKind]string{
		SourceRemoved:   "records are lost: the source removed them before they were delivered",
		SourceTruncated: "the source took back records that are on the target; what replaced them follows",
		SourceRecreated: "the source topic was created again; whatever the old one had not yielded is lost",
		TargetTruncated: "the target lost records that it had acknowledged; they are sent again",
		Reseeded:        "the lane starts again from its earliest record",
		ForeignWriter:   "another writer uses the target partition, so it holds more than the source's records",
		Repeats:         "records may be on the target twice",
		Dropped:         "records are lost: the spool's retention dropped them before they were delivered",
		Skipped:         "records are lost: an operator skipped them",
	}[k]
}
