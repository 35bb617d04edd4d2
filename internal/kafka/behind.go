package kafka

// Writing to a log that may have been restored from a snapshot.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/internal/pause"
)

// ErrEndsEarly reports a log that ends before an offset which it is known to have reached.
var ErrEndsEarly = errors.New("the log is shorter than it was")

// ProduceBehind is ProduceOne, but sends nothing to a log that ends before reached. A restore ends
// every connection, so it looks only once on each.
func (c *Cluster) ProduceBehind(ctx context.Context, route Route, reached int64, batch []byte) (int64, error) {
	var p Produce
	err := c.withBroker(ctx, route.Broker, func(conn *Conn) error {
		p.Batches = []Outgoing{{Route: route, Batch: batch}}
		if conn.longEnough != route.TopicPartition {
			end, err := conn.end(ctx, route)
			if err != nil {
				return err
			}
			if end < reached {
				p.Batches[0].Err = ErrEndsEarly
				return nil
			}
			conn.longEnough = route.TopicPartition
		}

		if err := conn.Send(&p, nil); err != nil {
			return err
		}
		return conn.Receive(ctx, &p)
	})
	if err != nil {
		return 0, err
	}

	if p.Throttle > 0 {
		pause.For(ctx, p.Throttle)
	}
	return p.Batches[0].Offset, p.Batches[0].Err
}

func (c *Conn) end(ctx context.Context, route Route) (int64, error) {
	response := &kmsg.ListOffsetsResponse{}
	if err := c.ask(ctx, listOffsetsRequest([]Route{route}, End), newestListOffsets, response); err != nil {
		return 0, err
	}

	answers := map[TopicPartition]Offset{route.TopicPartition: {Err: errUnanswered}}
	addOffsets(answers, response)
	return answers[route.TopicPartition].Offset, answers[route.TopicPartition].Err
}
