package mirror

import (
	"mirrord/mirror/internal/checkpoint"
	"mirrord/spool"
)

// Cursors gives, for each of a spool's logs and each target, the first offset
// that the target still needed when the daemon last saved that.
func Cursors(s *spool.Spool) (map[*spool.Log]map[string]int64, error) { return checkpoint.Cursors(s) }
