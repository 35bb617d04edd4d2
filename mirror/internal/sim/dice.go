package sim

import (
	"math/rand/v2"
	"slices"
)

// Tape is the choices that make up one history. A choice of 0 is always the harmless one,
// and so are those past the tape's end. That is what lets a failure shrink.
type Tape []int

// dice makes a history's choices, from a seed or from a tape, and records them.
type dice struct {
	random *rand.Rand // nil when a tape is replayed
	script Tape
	made   Tape
}

// roll chooses among [0, n).
func (d *dice) roll(n int) int {
	choice := 0
	if d.random != nil {
		choice = d.random.IntN(n)
	} else if len(d.made) < len(d.script) {
		choice = d.script[len(d.made)] % n
	}
	d.made = append(d.made, choice)
	return choice
}

// oneIn is true once in n times.
func (d *dice) oneIn(n int) bool { return d.roll(n) == n-1 }

// Shrink makes a failing tape as short and as harmless as it can while it still fails.
func Shrink(tape Tape, fails func(Tape) bool) Tape {
	const maxTries = 3000
	tries := 0
	try := func(candidate Tape) bool {
		tries++
		if tries > maxTries || !fails(candidate) {
			return false
		}
		tape = candidate
		return true
	}

	for cut := len(tape) / 2; cut > 0; {
		if cut > len(tape) || !try(tape[:len(tape)-cut]) {
			cut /= 2
		}
	}
	for size := len(tape) / 4; size > 0; size /= 2 {
		for at := 0; at+size <= len(tape); at += size {
			candidate := append(Tape{}, tape...)
			clear(candidate[at : at+size])
			if !slices.Equal(candidate, tape) {
				try(candidate)
			}
		}
	}
	return tape
}
