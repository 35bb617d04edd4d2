package mirror

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"mirrord/mirror/internal/handover"
)

const memberNote = ".member"

// newOwner names this process in its claims. In a fleet that begins with the daemon's name
// and a slash. The name lives in the spool, and so lasts as long as its backlog does.
func (d *Daemon) newOwner() (string, error) {
	if d.cfg.Fleet == "" {
		return handover.NewOwner(), nil
	}

	var name string
	data, _ := d.spool.Note("", memberNote) // without it the daemon is a new one
	if json.Unmarshal(data, &name) != nil || name == "" {
		host, _ := os.Hostname()
		name = fmt.Sprintf("%.60s-%s", strings.Split(host, ".")[0], strings.ToLower(rand.Text()[:6]))
		if err := d.spool.SaveNote("", memberNote, fmt.Appendf(nil, "%q", name)); err != nil {
			return "", fmt.Errorf("save the daemon's name in the spool: %w", err)
		}
	}
	return fmt.Sprintf("%s/%d-%s", name, os.Getpid(), rand.Text()[:6]), nil
}

// Leave hands every lane to the rest of the fleet, or with false takes a part again.
func (d *Daemon) Leave(leaving bool) {
	for _, k := range d.links {
		k.Leave(leaving)
	}
}
