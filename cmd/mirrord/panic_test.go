package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestAPanicDoesNotPassForABadConfiguration(t *testing.T) {
	const child = "PANIC_IN_THIS_PROCESS"
	if os.Getenv(child) != "" {
		abortOnPanic()
		go func() { panic("on purpose") }()
		select {}
	}

	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	cmd.Env = append(os.Environ(), child+"=yes", "GOTRACEBACK=")
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}

	ended, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if ended.Signal() != syscall.SIGABRT || !strings.Contains(string(output), "panic: on purpose") {
		t.Errorf("it ended with %v, and printed %.300s", err, output)
	}
}
