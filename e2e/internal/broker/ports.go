package broker

import (
	"net"
	"sync"
)

// Ports stay below the range from which the system picks for outgoing connections, so
// that one is still free when its broker restarts.
const firstPort, portCount = 20000, 10000

var ports struct {
	sync.Mutex
	tried int
	// A listener portCount below each port keeps it from the tests in other processes.
	guards []net.Listener
}

func listen(port int) (*net.TCPListener, error) {
	return net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

// FreePort gives a port on loopback that is this process's until it ends.
func FreePort() int {
	ports.Lock()
	defer ports.Unlock()
	for ports.tried < portCount {
		port := firstPort + ports.tried
		ports.tried++
		guard, err := listen(port - portCount)
		if err != nil {
			continue
		}
		ports.guards = append(ports.guards, guard)
		if l, err := listen(port); err == nil && l.Close() == nil {
			return port
		}
	}
	panic("no port is free")
}
