package e2e

// The simulator proves nothing if its model of a broker is wrong. These tests hold the model
// and Apache Kafka to the same transcripts.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"mirrord/e2e/internal/broker"
)

func TestTheModelGivesEachScriptsAnswers(t *testing.T) {
	t.Parallel()
	for _, script := range modelScripts {
		t.Run(script.name, func(t *testing.T) {
			run := newScriptRun(t, script, newModelPartition())
			run.playUntil()
			run.compare(t)
		})
	}
}

func TestTheRandomScriptsMeetEveryAnswer(t *testing.T) {
	t.Parallel()
	var all strings.Builder
	for _, script := range randomScripts(t) {
		all.WriteString(script.transcript)
	}

	check(t, wantText(all.String(), "-> stored", "-> duplicate", "-> refused", "OUT_OF_ORDER_SEQUENCE_NUMBER", "INVALID_PRODUCER_EPOCH"))
}

func TestKafkaGivesTheModelsAnswers(t *testing.T) {
	needsRealKafka(t, "the model is compared with it")
	t.Parallel()
	c := ownCluster(t, broker.Options{Settings: []string{"producer.id.expiration.check.interval.ms=100"}})
	clients := newScriptClients(c)

	var runs []*scriptRun
	var partitions []*realPartition
	for i, script := range slices.Concat(modelScripts, randomScripts(t)) {
		partition := newRealPartition(clients, fmt.Sprint("script-", i), script.topicConfigs)
		partitions = append(partitions, partition)
		runs = append(runs, newScriptRun(t, script, partition))
	}

	// A broker is slow to start, so all scripts share one crash and then one clean restart.
	sizes := map[string]int64{}
	for i, run := range runs {
		step, reached := run.playUntil("crash")
		if reached {
			sizes[partitions[i].segment()] = partitions[i].bytesBefore(step.args["keep"])
		}
	}
	c.real.Stop(1, syscall.SIGKILL)
	for segment, size := range sizes {
		check(t, os.Truncate(segment, size))
	}
	check(t, c.real.Start(t.Context(), 1))

	for _, run := range runs {
		run.playUntil("restart")
	}
	c.real.Stop(1, syscall.SIGTERM)
	check(t, c.real.Start(t.Context(), 1))

	for _, run := range runs {
		run.playUntil()
		t.Run(run.script.name, run.compare)
	}
}

// randomScripts have the model's answers as their transcripts.
func randomScripts(t *testing.T) []modelScript {
	t.Helper()
	var scripts []modelScript
	for stream := range uint64(6) {
		script := modelScript{
			name:       fmt.Sprintf("random script %d of seed %d", stream, *seed),
			transcript: randomSteps(rand.New(rand.NewPCG(*seed, stream))),
		}

		run := newScriptRun(t, script, newModelPartition())
		run.playUntil()
		script.transcript = strings.Join(run.got, "\n")
		scripts = append(scripts, script)
	}
	return scripts
}

// randomSteps follows a well-behaved producer and strays a little, since nearly all steps that
// are drawn blindly are refused.
func randomSteps(random *rand.Rand) string {
	const produce = "produce epoch=%d seq=%d count=%d"
	epoch := 1
	next := 1
	sent := []string{fmt.Sprintf(produce, epoch, 0, 1)}
	steps := slices.Clone(sent)

	for range 60 {
		count := 1 + random.IntN(3)
		switch roll := random.IntN(20); {
		case roll < 9:
			sent = append(sent, fmt.Sprintf(produce, epoch, next, count))
			steps = append(steps, sent[len(sent)-1])
			next += count
		case roll < 14:
			back := random.IntN(min(len(sent), 8))
			steps = append(steps, sent[len(sent)-1-back])
		case roll < 17:
			steps = append(steps, fmt.Sprintf(produce, epoch-1+random.IntN(3), next+1+random.IntN(2), count))
		case roll < 19:
			steps = append(steps, fmt.Sprintf("marker epoch=%d", epoch-random.IntN(2)))
		default:
			epoch++
			next = 0
			steps = append(steps, fmt.Sprintf("marker epoch=%d", epoch))
		}
	}
	return strings.Join(append(steps, "fetch offset=0"), "\n")
}
