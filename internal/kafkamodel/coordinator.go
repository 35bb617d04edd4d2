package kafkamodel

import (
	"time"

	"mirrord/internal/kafka"
)

// Coordinator is the state of one transactional id, whose transactions hold no record and
// cover one partition.
type Coordinator struct {
	partition *Partition
	producer  kafka.Producer
	state     transactionState
}

type transactionState int

const (
	noTransaction transactionState = iota
	ongoing
	// aborting has answered, and has yet to write the marker.
	aborting
	// aborted has written the marker, and has given no epoch since.
	aborted
)

// errInvalidTxnState is INVALID_TXN_STATE.
const errInvalidTxnState = kafka.Code(48)

// NewCoordinator makes a transactional id that has not been used.
func NewCoordinator(partition *Partition, producerID int64) *Coordinator {
	return &Coordinator{partition: partition, producer: kafka.Producer{ID: producerID, Epoch: -1}}
}

// InitProducerID gives the next epoch. If a transaction is open it aborts that under an epoch
// of its own, and asks to be called again once the marker is written.
func (c *Coordinator) InitProducerID() (kafka.Producer, error) {
	switch c.state {
	case ongoing:
		c.producer.Epoch++
		c.state = aborting
		return kafka.Producer{}, kafka.ErrConcurrentTransactions
	case aborting:
		return kafka.Producer{}, kafka.ErrConcurrentTransactions
	default:
		c.producer.Epoch++
		c.state = noTransaction
		return c.producer, nil
	}
}

// AddPartition opens a transaction.
func (c *Coordinator) AddPartition(p kafka.Producer) error {
	switch {
	case p != c.producer:
		return kafka.ErrProducerFenced
	case c.state == aborting:
		return kafka.ErrConcurrentTransactions
	default:
		c.state = ongoing
		return nil
	}
}

// Abort ends the open transaction. The marker is not in the log until WriteMarker. From then
// on a repeated request succeeds, and writes nothing.
func (c *Coordinator) Abort(p kafka.Producer) error {
	switch {
	case p != c.producer:
		return kafka.ErrProducerFenced
	case c.state == noTransaction:
		return errInvalidTxnState
	case c.state == aborting:
		return kafka.ErrConcurrentTransactions
	case c.state == ongoing:
		c.state = aborting
	}
	return nil
}

// WriteMarker completes an abort, if one is under way.
func (c *Coordinator) WriteMarker(now time.Time) {
	if c.state == aborting {
		c.partition.AppendMarker(c.producer, now)
		c.state = aborted
	}
}
