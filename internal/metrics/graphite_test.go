package metrics

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"

	"mirrord/config"
)

func TestAPushEndsWithItsContextThoughTheServerNeverReads(t *testing.T) {
	deaf, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = deaf.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	overTheBuffers := slices.Repeat(model.Vector{{Metric: model.Metric{"topic": model.LabelValue(strings.Repeat("t", 10_000))}}}, 10_000)
	pushed := make(chan error, 1)
	go func() { pushed <- pushGraphite(ctx, config.Metrics{Graphite: deaf.Addr().String()}, overTheBuffers) }()
	conn, err := deaf.Accept()
	if err == nil {
		defer func() { _ = conn.Close() }()
		_, err = conn.Read(make([]byte, 1))
	}
	cancel()
	if outcome := <-pushed; err != nil || !errors.Is(outcome, os.ErrDeadlineExceeded) {
		t.Error(err, outcome)
	}
}

func TestALabelsValueIsOnePartOfAPath(t *testing.T) {
	m := model.Metric{model.MetricNameLabel: "lag", "topic": "a.b c\nforged 1", "class": "", "source": "eu-1"}
	if got, want := graphitePath("dc.kafka", m), "dc.kafka.lag.source.eu-1.topic.a_b_c_forged_1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
