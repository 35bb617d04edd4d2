package spool

import (
	"container/list"
	"sync"

	"mirrord/internal/vfs"
)

// maxIdleFiles bounds the segments kept open while nobody is using them.
const maxIdleFiles = 256

// fileCache keeps the most recently used segments open.
type fileCache struct {
	disk vfs.FS
	mu   sync.Mutex
	open map[*segment]*handle
	used list.List // of *handle, most recent first
}

type handle struct {
	vfs.File
	seg   *segment
	users int
	place *list.Element // nil once evicted: the last user closes the file
}

func newFileCache(disk vfs.FS) *fileCache {
	return &fileCache{disk: disk, open: map[*segment]*handle{}}
}

// get opens a segment's log file. The caller must put it back.
func (c *fileCache) get(l *Log, seg *segment, mode vfs.Mode) (*handle, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.open[seg]
	if h == nil {
		f, err := c.disk.Open(l.path(seg, logSuffix), mode)
		if err != nil {
			return nil, err
		}
		h = &handle{File: f, seg: seg}
		h.place, c.open[seg] = c.used.PushFront(h), h
	}
	h.users++
	c.used.MoveToFront(h.place)
	if c.used.Len() > maxIdleFiles {
		c.evict(c.used.Back().Value.(*handle))
	}
	return h, nil
}

func (c *fileCache) put(h *handle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.users--
	h.closeIfDone()
}

// closeIfDone ignores Close's error: Sync, not Close, vouches for the data.
func (h *handle) closeIfDone() {
	if h.users == 0 && h.place == nil {
		_ = h.Close()
	}
}

func (c *fileCache) evict(h *handle) {
	c.used.Remove(h.place)
	h.place = nil
	delete(c.open, h.seg)
	h.closeIfDone()
}

func (c *fileCache) forget(seg *segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.open[seg]; h != nil {
		c.evict(h)
	}
}

func (c *fileCache) closeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.open {
		c.evict(h)
	}
}
