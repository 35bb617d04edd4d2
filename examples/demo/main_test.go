package main

import (
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// The demo runs a whole daemon in this process, so it also shows that every
// goroutine is waited for. regexp2's clock ends by itself, a second later.
func TestTheDemoShowsAnEqualCopyAndLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil || !strings.Contains(out.String(), "The copy is equal: 40000 records") {
		t.Fatalf("%v\n%s", err, &out)
	}
}
