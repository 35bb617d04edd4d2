package kafka

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/IBM/sarama"
)

func TestClassify(t *testing.T) {
	tests := []struct {
		name      string
		err       error
		class     Class
		retriable bool
		written   bool
	}{
		{name: "no error", class: OK, written: true},
		{name: "a cut connection", err: io.EOF, class: Transient, retriable: true, written: true},
		{name: "a deadline", err: context.DeadlineExceeded, class: Transient, retriable: true, written: true},
		{name: "a code of a later release", err: Code(9999), class: Transient, retriable: true, written: true},
		{name: "too few replicas before the append", err: ErrNotEnoughReplicas, class: NotAttempted, retriable: true},
		{name: "too few after it", err: sarama.ErrNotEnoughReplicasAfterAppend, class: Transient, retriable: true, written: true},
		{name: "not sent, whatever it wraps", err: fmt.Errorf("%w: %w", ErrNotSent, ErrInvalidProducerEpoch), class: NotAttempted, retriable: true},
		{name: "a deposed leader", err: ErrNotLeaderOrFollower, class: StaleLeader, retriable: true, written: true},
		{name: "a loading coordinator", err: sarama.ErrOffsetsLoadInProgress, class: CoordinatorBusy, retriable: true, written: true},
		{name: "a rebalance", err: sarama.ErrRebalanceInProgress, class: Rebalancing, written: true},
		{name: "an interrupted fence", err: ErrFenceInterrupted, class: FenceInterrupted, retriable: true, written: true},
		{name: "a sequence gap", err: ErrOutOfOrderSequenceNumber, class: BadSequence},
		{name: "an old epoch", err: ErrInvalidProducerEpoch, class: Fenced},
		{name: "a code with a message", err: explained(ErrInvalidRecord, new("no key")), class: Rejected},
		{name: "an unknown server error", err: ErrUnknownServerError, class: ServerError, retriable: true, written: true},
		{name: "a missing ACL", err: ErrTopicAuthorizationFailed, class: Denied},
		{name: "another cluster", err: &WrongClusterError{}, class: Misconfigured, written: true},
		{name: "refused credentials", err: &ConnectError{Refused: true, Err: io.EOF}, class: Misconfigured, written: true},
		{name: "a broker that is down", err: &ConnectError{Err: io.EOF}, class: Transient, retriable: true, written: true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			class := Classify(test.err)
			if class != test.class || class.Retriable() != test.retriable || class.MayHaveWritten() != test.written {
				t.Errorf("class %d, retriable %t, may have written %t; want %+v", class, class.Retriable(), class.MayHaveWritten(), test)
			}

			if test.err != nil && Classify(fmt.Errorf("wrapped: %w", test.err)) != test.class {
				t.Error("wrapping the error changes its class")
			}
		})
	}
}
