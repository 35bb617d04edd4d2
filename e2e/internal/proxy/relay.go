package proxy

import (
	"context"
	"io"
	"net"
	"sync"
)

// Relay passes bytes between a loopback port and one address, until it is closed.
type Relay struct {
	listener net.Listener
	wg       sync.WaitGroup

	mu   sync.Mutex
	open context.Context // ends while the relay is cut
	cut  context.CancelFunc
}

// Listen takes a port for a relay. Connections wait until Forward is called.
func Listen() (*Relay, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener}
	r.Resume()
	return r, nil
}

// Addr is where the relay listens.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Forward begins to pass connections on to addr.
func (r *Relay) Forward(addr string) {
	r.wg.Go(func() {
		for {
			client, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.wg.Go(func() { r.pass(client, addr) })
		}
	})
}

func (r *Relay) pass(client net.Conn, addr string) {
	defer func() { _ = client.Close() }()
	r.mu.Lock()
	ended, end := context.WithCancel(r.open)
	r.mu.Unlock()
	defer end()
	if ended.Err() != nil {
		return
	}

	server, err := dial(addr)
	if err != nil {
		return
	}
	copyAll := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either way, the connection is over
		end()
	}
	r.wg.Go(func() { copyAll(server, client) })
	r.wg.Go(func() { copyAll(client, server) })

	<-ended.Done()
	_ = server.Close()
}

// Cut ends every connection, and new ones at once.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Resume undoes Cut.
func (r *Relay) Resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open, r.cut = context.WithCancel(context.Background())
}

// Close cuts the relay for good.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.Cut()
	r.wg.Wait()
}
