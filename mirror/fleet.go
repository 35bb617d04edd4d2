package mirror

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"mirrord/spool"
)

const memberNote = ".member"

// newOwner names this process in its claims.
func newOwner() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), rand.Text()[:6])
}

// newMember is newOwner for a fleet. Before a slash it has the daemon's name, which
// lives in the spool and so lasts as long as its backlog does.
func newMember(s *spool.Spool) (string, error) {
	var name string
	if data, _ := s.Note("", memberNote); json.Unmarshal(data, &name) != nil || name == "" {
		host, _ := os.Hostname()
		name = fmt.Sprintf("%.60s-%s", strings.Split(host, ".")[0], strings.ToLower(rand.Text()[:6]))
		if err := s.SaveNote("", memberNote, fmt.Appendf(nil, "%q", name)); err != nil {
			return "", fmt.Errorf("save the daemon's name in the spool: %w", err)
		}
	}
	return fmt.Sprintf("%s/%d-%s", name, os.Getpid(), rand.Text()[:6]), nil
}

// Leave hands every lane to the rest of the fleet, or with false takes a share again.
func (d *Daemon) Leave(leaving bool) {
	for _, link := range d.links {
		link.Leave(leaving)
	}
}
