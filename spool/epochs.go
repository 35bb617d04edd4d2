package spool

import "slices"

const maxEpochs = 8

// Epochs records which source leader epoch wrote which offsets, for the last few
// epochs. Sent back to the source, that reveals a truncated log. A value is
// never changed in place, so copies are safe to keep.
type Epochs []EpochStart

// EpochStart says that Epoch wrote the offsets from From on.
type EpochStart struct {
	Epoch int32 `json:"epoch"`
	From  int64 `json:"from"`
}

// At is the epoch that wrote an offset, or -1 if that is not known.
func (e Epochs) At(offset int64) int32 {
	for _, start := range slices.Backward(e) {
		if start.From <= offset {
			return start.Epoch
		}
	}
	return -1
}

// Note records that epoch wrote offset, and reports whether that was news.
func (e *Epochs) Note(offset int64, epoch int32) bool {
	if e.At(offset) == epoch {
		return false
	}
	kept := slices.DeleteFunc(slices.Clone(*e), func(s EpochStart) bool { return s.From >= offset })
	kept = append(kept, EpochStart{epoch, offset})
	*e = kept[max(0, len(kept)-maxEpochs):]
	return true
}

// Fork is where our view parts from a log in which epoch, the newest that the
// two share, ends at end.
func (e Epochs) Fork(epoch int32, end int64) int64 {
	for _, start := range e {
		if start.Epoch > epoch {
			return min(start.From, end)
		}
	}
	return end
}
