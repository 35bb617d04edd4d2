package lane

// Delivering, for a lane whose records are partitioned by key. They take no sequences of
// the lane's claim. Its position moves only once a whole round has been acknowledged.

import (
	"context"

	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/reader"
)

// Round is what came of a lane's part in one round.
type Round struct {
	// Next is the source offset before which all was acknowledged, and LeaderEpoch the source's there.
	Next           int64
	LeaderEpoch    int32
	Records, Bytes int
	// Refusal, unless nil, is why the target did not take Refused, the record at Next.
	Refusal error
	Refused claim.Flight
}

// MaxBatchBytes is the largest batch that the target topic takes.
func (d *Delivery) MaxBatchBytes() int { return d.w.target.batchBytes }

// NextRecords gives the lane's next records as an uncompressed batch, if it has any.
func (d *Delivery) NextRecords(ctx context.Context, buf *reader.Buffer, mergeBytes int) (reader.Result, bool) {
	if d.Stopping() {
		return reader.Result{}, false
	}
	return d.read(ctx, buf, mergeBytes)
}

// Undecodable stops the lane at a batch of NextRecords whose keys cannot be read.
func (d *Delivery) Undecodable(read reader.Result, err error) {
	d.stopFor(readingStopped, badBatch(read.Runs[0].Offset, err))
}

// RoundFailed says that some of the records may yet land. The sink must hand the lane back.
func (d *Delivery) RoundFailed() { d.w.held.KeyedRoundFailed() }

// RoundDone moves the position past the records that were acknowledged.
func (d *Delivery) RoundDone(ctx context.Context, round Round) {
	held := d.w.held
	held.PassOver(round.Next, round.LeaderEpoch)
	d.w.delivered(int64(round.Records), round.Bytes)

	if round.Refusal != nil {
		d.rejected(held.Reject(round.Refused), round.Refused, round.Refusal)
		return
	}
	held.KeyedRoundDone()
	d.running(ctx)
}
