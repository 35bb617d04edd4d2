package lane

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
)

func TestTheProblemOfEachError(t *testing.T) {
	for _, c := range []struct {
		err    error
		state  status.State
		awaits control.Action
		remedy string
	}{
		{err: io.EOF, state: status.Retrying, remedy: "check the target"},
		{err: kafka.ErrNotEnoughReplicas, state: status.Retrying, remedy: "check the target"},
		{err: paused, state: status.Paused, awaits: control.Resume, remedy: "lane resume"},
		{err: &kafka.WrongClusterError{}, state: status.Blocked, remedy: "brokers"},
		{err: kafka.ErrTopicAuthorizationFailed, state: status.Blocked, remedy: "grant"},
		{err: kafka.ErrClusterAuthorizationFailed, state: status.Blocked, remedy: "grant"},
		{err: handover.ErrNoSource, state: status.Waiting, remedy: "bring the source back"},
		{err: handover.ErrStateMissing, state: status.Halted, awaits: control.Reseed, remedy: "restore"},
		{err: claim.ErrUnknownEpoch, state: status.Halted, awaits: control.Reseed, remedy: "restore"},
		{err: handover.ErrTargetRecreated, state: status.Halted, awaits: control.Reseed, remedy: "fill it again"},
		{err: handover.ErrOtherSource, state: status.Halted, remedy: "new name"},
	} {
		got := problemOf(fmt.Errorf("claim: %w", c.err))
		if got.State != c.state || got.Awaits != c.awaits || !strings.Contains(got.Remedy, c.remedy) || !errors.Is(got, c.err) {
			t.Errorf("%v gives %+v", c.err, got.Condition())
		}
	}
}

func TestTheRemedyForARefusedRecord(t *testing.T) {
	for err, want := range map[error]string{
		kafka.ErrMessageTooLarge:  "raise max.message.bytes on orders from 1000 to 1500 or more",
		kafka.ErrInvalidTimestamp: "widen message.timestamp.before.max.ms",
		io.EOF:                    "fix the cause",
	} {
		got := refusal("orders", 1000, claim.Flight{First: 7, Bytes: 1500}, err)
		if !strings.HasPrefix(got.Remedy, want) || got.Awaits != control.Skip || !strings.Contains(got.Error(), "offset 7") {
			t.Errorf("%v gives %+v", err, got.Condition())
		}
	}
}
