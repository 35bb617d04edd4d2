package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"mirrord/internal/kafka"
	"mirrord/internal/kafkamodel"
	"mirrord/spool/batch"
)

// scriptedPartition is what a script runs on: the model, or a partition of a real broker.
// The methods are those of kafkamodel.
type scriptedPartition interface {
	Append(b batch.Batch) (int64, error)
	AppendMarker(p kafka.Producer, now time.Time)
	Fetch(offset int64) ([]batch.Batch, error)
	Span() kafka.Span
	EpochEnd(epoch int32) int64
	DeleteBefore(offset int64)
	Clean(emptied func(batch.Batch) bool)
	ExpireProducers(now time.Time) bool
	Producers() []int64
	LoseTail(offset int64)
	ElectLeader()
	ReloadProducers()

	InitProducerID() (kafka.Producer, error)
	AddPartition(p kafka.Producer) error
	Abort(p kafka.Producer) error
	WriteMarker(now time.Time)
}

type modelPartition struct {
	*kafkamodel.Partition
	*kafkamodel.Coordinator
}

func newModelPartition() modelPartition {
	partition := new(kafkamodel.Partition)
	return modelPartition{Partition: partition, Coordinator: kafkamodel.NewCoordinator(partition, 0)}
}

// scriptStep is a line of a script without its answer. A missing argument is 0.
type scriptStep struct {
	text string
	verb string
	args map[string]int64
}

func parseScriptStep(t *testing.T, line string) scriptStep {
	t.Helper()
	text, _, _ := strings.Cut(line, " -> ")
	words := strings.Fields(text)
	step := scriptStep{text: text, verb: words[0], args: map[string]int64{}}

	for _, word := range words[1:] {
		name, digits, _ := strings.Cut(word, "=")
		value, err := strconv.ParseInt(digits, 10, 64)
		check(t, err)
		step.args[name] = value
	}
	return step
}

// scriptRun is one script under way on one partition.
type scriptRun struct {
	t         *testing.T
	script    modelScript
	partition scriptedPartition
	want, got []string

	// producerID is made up, until the coordinator gives one.
	producerID int64
	// leaders has the leader epoch at the start and after each restart. A transcript gives a
	// position in it, since a real epoch can rise by more than one.
	leaders []int32
}

func newScriptRun(t *testing.T, script modelScript, partition scriptedPartition) *scriptRun {
	t.Helper()
	r := &scriptRun{
		t:          t,
		script:     script,
		partition:  partition,
		producerID: 1_000_000,
		leaders:    []int32{partition.Span().LeaderEpoch},
	}

	for line := range strings.Lines(strings.TrimSpace(script.transcript)) {
		r.want = append(r.want, strings.Join(strings.Fields(line), " "))
	}
	return r
}

// playUntil stops before the first step that has one of the verbs, and gives that step.
func (r *scriptRun) playUntil(verbs ...string) (next scriptStep, reached bool) {
	for _, line := range r.want[len(r.got):] {
		step := parseScriptStep(r.t, line)
		if slices.Contains(verbs, step.verb) {
			return step, true
		}
		r.got = append(r.got, step.text+" -> "+r.play(step))
	}
	return scriptStep{}, false
}

func (r *scriptRun) compare(t *testing.T) {
	for i, want := range r.want {
		if r.got[i] != want {
			t.Errorf("step %d:\n got %s\nwant %s", i+1, r.got[i], want)
		}
	}
}

func (r *scriptRun) play(step scriptStep) string {
	p := r.partition
	producer := kafka.Producer{ID: r.producerID + step.args["producer"], Epoch: int16(step.args["epoch"])}
	// Segments roll by record time. Each step is a second further ahead of the clock, which stamps
	// a real marker, so that a batch is later than all before it however slow the run is.
	now := time.Now().Add(time.Duration(len(r.got)) * time.Second)

	switch step.verb {
	case "produce":
		return r.produce(producer, step, now)
	case "marker":
		return r.marker(producer, now)
	case "init":
		return r.initProducerID()
	case "add":
		return r.codeName(p.AddPartition(producer))
	case "abort":
		return r.codeName(p.Abort(producer))
	case "settle":
		p.WriteMarker(now)
		return r.span()
	case "expire":
		p.ExpireProducers(now)
		return fmt.Sprintf("%d remembered", len(p.Producers()))
	case "delete":
		p.DeleteBefore(step.args["before"])
		return r.span()
	case "clean":
		p.Clean(func(b batch.Batch) bool { return !b.Control() && b.EndOffset() <= step.args["before"] })
		return r.span()
	case "crash":
		p.LoseTail(step.args["keep"])
		p.ReloadProducers()
		return r.noteLeader()
	case "restart":
		p.ElectLeader()
		p.ReloadProducers()
		return r.noteLeader()
	case "epoch-end":
		epoch := r.leaders[step.args["leader"]] + int32(step.args["plus"])
		return fmt.Sprint(p.EpochEnd(epoch))
	case "fetch":
		return r.fetch(step.args["offset"])
	default:
		r.t.Fatalf("%s: unknown step %q", r.script.name, step.text)
		return ""
	}
}

// produce gives all records one key, and each step's records a value of their own. So no
// duplicate has the content of its original.
func (r *scriptRun) produce(producer kafka.Producer, step scriptStep, now time.Time) string {
	written := now.Add(-time.Duration(step.args["hours-old"]) * time.Hour)
	value := fmt.Append(nil, "step ", len(r.got))

	var w batch.Workspace
	for i := range step.args["count"] {
		w.Add(new(batch.NewRecord(i, written.UnixMilli(), []byte("key"), value)))
	}
	b, err := w.Finish(nil, batch.Compression{}, nil)
	check(r.t, err)
	batch.Batch(b).Stamp(producer.ID, producer.Epoch, int32(step.args["seq"]))

	end := r.partition.Span().End
	offset, err := r.partition.Append(b)
	switch {
	case err != nil:
		return r.codeName(err)
	case offset < end:
		return fmt.Sprint("duplicate of ", offset)
	default:
		return fmt.Sprint("stored at ", offset)
	}
}

func (r *scriptRun) marker(producer kafka.Producer, now time.Time) string {
	end := r.partition.Span().End
	r.partition.AppendMarker(producer, now)
	if r.partition.Span().End == end {
		return "refused"
	}
	return fmt.Sprint("stored at ", end)
}

func (r *scriptRun) initProducerID() string {
	producer, err := r.partition.InitProducerID()
	if err != nil {
		return r.codeName(err)
	}

	r.producerID = producer.ID
	return fmt.Sprint("epoch ", producer.Epoch)
}

func (r *scriptRun) noteLeader() string {
	epoch := r.partition.Span().LeaderEpoch
	if epoch > slices.Max(r.leaders) {
		r.leaders = append(r.leaders, epoch)
	}
	return r.span()
}

func (r *scriptRun) span() string {
	span := r.partition.Span()
	return fmt.Sprintf("[%d,%d) L%d", span.Start, span.End, slices.Index(r.leaders, span.LeaderEpoch))
}

func (r *scriptRun) fetch(offset int64) string {
	batches, err := r.partition.Fetch(offset)
	if err != nil {
		return r.codeName(err)
	}
	if len(batches) == 0 {
		return "nothing"
	}

	var described []string
	for _, b := range batches {
		check(r.t, b.Check())
		content := fmt.Sprintf("n%d", b.Count())
		if b.Control() {
			content = "marker"
		}
		leader := slices.Index(r.leaders, b.LeaderEpoch())
		described = append(described, fmt.Sprintf("[%d,%d) %s e%d s%d L%d", b.BaseOffset(), b.EndOffset(), content, b.ProducerEpoch(), b.Sequence(), leader))
	}
	return strings.Join(described, "; ")
}

// codeName gives Kafka's name for a broker's answer. Any other error ends the test.
func (r *scriptRun) codeName(err error) string {
	if err == nil {
		return "ok"
	}

	code, answered := errors.AsType[kafka.Code](err)
	if !answered {
		r.t.Fatalf("%s, step %d: %v", r.script.name, len(r.got)+1, err)
	}
	return kerr.TypedErrorForCode(int16(code)).Message
}
