package broker

// A real broker's data, saved so that later tests can start from it.

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Save kills a cluster of one broker, and copies its logs to dir. The metadata log and the
// transaction log are among them, so a broker that starts from the copy has the same cluster
// id, topic ids and producer ids. Committed offsets are left out.
func (c *Real) Save(dir string) error {
	c.Stop(1, syscall.SIGKILL)

	data := os.DirFS(c.DataDir(1))
	return fs.WalkDir(data, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !worthSaving(name) {
			return err
		}

		content, err := fs.ReadFile(data, name)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(dir, name), content)
	})
}

// worthSaving leaves out what a broker rebuilds after a crash, such as the indexes,
// which take 10 MiB each.
func worthSaving(name string) bool {
	if strings.HasPrefix(name, "__consumer_offsets-") {
		return false
	}
	endings := []string{".log", ".checkpoint", "partition.metadata", "meta.properties", "quorum-state"}
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

func writeFile(name string, content []byte) error {
	return writeFiles(filepath.Dir(name), map[string]string{filepath.Base(name): string(content)})
}

// Snapshot stops a cluster of one broker, copies its data to dir and starts it again.
func (c *Real) Snapshot(ctx context.Context, dir string) error {
	if err := c.Save(dir); err != nil {
		return err
	}
	return c.Start(ctx, 1)
}

// Restore puts a Snapshot in the place of the broker's data. The broker then goes through the
// same leader epochs as it did after the snapshot.
func (c *Real) Restore(ctx context.Context, dir string) error {
	c.Stop(1, syscall.SIGKILL)
	if err := os.RemoveAll(c.DataDir(1)); err != nil {
		return err
	}
	if err := os.CopyFS(c.DataDir(1), os.DirFS(dir)); err != nil {
		return err
	}
	return c.Start(ctx, 1)
}
