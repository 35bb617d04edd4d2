package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAnEarlySIGHUPIsAReloadAndACrashIsNoBadConfiguration(t *testing.T) {
	s := newScene(t)
	valid := s.config()
	text, err := os.ReadFile(valid)
	check(t, err)

	// The daemon is held in the middle of reading its configuration.
	file := filepath.Join(s.dir, "slow.yaml")
	check(t, syscall.Mkfifo(file, 0o600))
	d := s.startWith("run", "--config", file)
	pipe, err := os.OpenFile(file, os.O_WRONLY, 0)
	check(t, err)
	d.Signal(syscall.SIGHUP)

	check(t, os.Rename(valid, file))
	_, err = pipe.Write(text)
	check(t, errors.Join(err, pipe.Close()))
	d.awaitLog("msg=reloaded")

	// Go's runtime treats this as it does a panic.
	const endedBySignal = -1
	d.Signal(syscall.SIGQUIT)
	check(t, wantEqual("exit code", d.Wait(), endedBySignal))
}
