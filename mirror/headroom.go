package mirror

import (
	"syscall"
	"time"

	"mirrord/spool"
)

// growthSamples spans two minutes, which evens out the removal of whole segments.
const growthSamples = 120

// growth is the spool's recent sizes.
type growth []struct {
	at    time.Time
	bytes int64
}

func (g *growth) sample(s *spool.Spool) {
	*g = append((*g)[max(0, len(*g)+1-growthSamples):], growth{{at: time.Now()}}...)
	(*g)[len(*g)-1].bytes, _ = s.Usage()
}

// headroom is the seconds until a backlog can grow no further, or nil if it is not growing.
func (d *Daemon) headroom() *float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	used, limit := d.spool.Usage()
	if d.spool.Short() {
		return new(0.0)
	} else if len(d.growth) < 3 || used <= d.growth[0].bytes {
		return nil
	}
	room := limit - limit/8 - used // the last eighth is kept for partitions without a backlog
	var disk syscall.Statfs_t
	if syscall.Statfs(d.cfg.Spool.Dir, &disk) == nil {
		room = min(room, int64(disk.Bavail*uint64(disk.Bsize)))
	}
	return new(float64(max(0, room)) * time.Since(d.growth[0].at).Seconds() / float64(used-d.growth[0].bytes))
}
