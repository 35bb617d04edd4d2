package kafka

import (
	"cmp"
	"net"
	"runtime"
	"syscall"
)

// lowWaterBytes is how much of a large response may gather before we are woken. A
// broker sends about 100 KiB at a time, and a wake-up costs more than copying that.
const lowWaterBytes = 1 << 20

// lowWater sets how many bytes make a plain TCP socket readable. It is only ever
// as many as are sure to come.
type lowWater struct {
	raw   syscall.RawConn
	bytes int
}

func newLowWater(socket net.Conn) lowWater {
	w := lowWater{bytes: 1}
	if tcp, ok := socket.(*net.TCPConn); ok && runtime.GOOS == "linux" {
		w.raw, _ = tcp.SyscallConn()
	}
	return w
}

// expect says how many bytes the next reads must bring.
func (w *lowWater) expect(bytes int) error {
	bytes = min(bytes, lowWaterBytes)
	if bytes < lowWaterBytes/8 {
		bytes = 1 // not worth two system calls
	}
	if w.raw == nil || bytes == w.bytes {
		return nil
	}

	w.bytes = bytes
	var setErr error
	closedErr := w.raw.Control(func(fd uintptr) {
		setErr = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes)
	})
	return cmp.Or(closedErr, setErr)
}
