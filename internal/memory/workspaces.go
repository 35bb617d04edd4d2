package memory

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"mirrord/spool/batch"
)

// usualExpansion is what an everyday workspace may decompress one batch to.
const usualExpansion = 4 << 20

// Workspaces lends workspaces: one a core for everyday batches, and a single
// short-lived one for the rare batch that expands further.
type Workspaces struct {
	usual chan *batch.Workspace
	large sync.Mutex
	limit int
}

// NewWorkspaces sizes the workspace pool for a daemon with the given memory budget.
func NewWorkspaces(memory int64) *Workspaces {
	n := max(1, min(runtime.GOMAXPROCS(0), int(memory/(8*usualExpansion))))
	w := &Workspaces{usual: make(chan *batch.Workspace, n), limit: int(min(memory/8, 1<<30))}
	for range n {
		w.usual <- batch.NewWorkspace(usualExpansion)
	}
	return w
}

// Workers is how many everyday jobs can run at once.
func (w *Workspaces) Workers() int { return cap(w.usual) }

// Limit is the most that any batch may expand to.
func (w *Workspaces) Limit() int { return w.limit }

// Try runs job in an everyday workspace. The job must not block.
func (w *Workspaces) Try(job func(*batch.Workspace) error) error {
	space := <-w.usual
	defer func() { w.usual <- space }()

	space.Reset()
	return job(space)
}

// Do is Try, but runs job again in the large workspace if it needs that.
func (w *Workspaces) Do(job func(*batch.Workspace) error) error {
	err := w.Try(job)
	if !errors.Is(err, batch.ErrTooLarge) {
		return err
	}

	w.large.Lock()
	defer w.large.Unlock()
	err = job(batch.NewWorkspace(w.limit))
	if errors.Is(err, batch.ErrTooLarge) {
		return fmt.Errorf("%w of %d MiB, an eighth of the memory setting; raise memory", err, w.limit>>20)
	}
	return err
}
