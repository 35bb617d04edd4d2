// Package kafka talks to one cluster. sarama opens and authenticates every
// connection and speaks the admin protocol. Fetch and Produce go over the same
// connections as kmsg messages, which leave record batches as bytes.
package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mirrord/internal/memory"
)

const (
	clientID    = "mirrord"
	dialTimeout = 5 * time.Second
	// brokerTimeout is how long a broker may work on a request, and
	// silenceTimeout how long a connection may then move no byte.
	brokerTimeout  = 10 * time.Second
	silenceTimeout = 15 * time.Second

	maxResponseBytes = 256 << 20
)

func init() { metrics.UseNilMetrics = true } // sarama's meters would start a goroutine that nobody owns

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

// Conn is one connection to a broker. One goroutine may send on it while
// another receives. After any error it is good only for Close.
type Conn struct {
	cluster  *Cluster
	addr     string
	broker   *sarama.Broker
	socket   net.Conn
	lowWater lowWater
	versions map[int16]int16 // the newest that the broker speaks, by API key
	sent     int32
	received int32
	rested   time.Time
}

// dialer hands sarama a connection that we also keep.
type dialer struct{ socket net.Conn }

func (d dialer) Dial(string, string) (net.Conn, error) { return d.socket, nil }

func (c *Cluster) dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	conn := &Conn{cluster: c, addr: addr, broker: sarama.NewBroker(addr), socket: socket, lowWater: newLowWater(socket)}
	cfg := sarama.NewConfig()
	cfg.ClientID, cfg.Version = clientID, sarama.V2_8_0_0
	cfg.Net.ReadTimeout, cfg.Net.WriteTimeout = silenceTimeout, silenceTimeout
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, dialer{socket}
	if err := conn.interruptible(ctx, func() error { return conn.greet(cfg) }); err != nil {
		conn.Close()
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	return conn, nil
}

// greet learns the broker's versions and makes sure of its cluster, so that no
// byte goes to, or comes from, another cluster behind the same address.
func (c *Conn) greet(cfg *sarama.Config) error {
	if err := c.broker.Open(cfg); err != nil {
		return err
	}
	if ok, err := c.broker.Connected(); !ok {
		return fmt.Errorf("no Kafka handshake: %w", cmp.Or(err, net.ErrClosed))
	}
	began := time.Now()
	versions, err := c.broker.ApiVersions(&sarama.ApiVersionsRequest{})
	if err != nil {
		return err
	}
	c.cluster.observe(time.Since(began))
	c.versions = map[int16]int16{}
	for _, key := range versions.ApiKeys {
		c.versions[key.ApiKey] = key.MaxVersion
	}
	if c.versions[kmsg.Fetch.Int16()] < oldestFetch {
		return errors.New("its protocol is too old; mirrord needs Kafka 2.8 or later")
	}
	meta, err := c.broker.GetMetadata(&sarama.MetadataRequest{Version: metadataVersion, Topics: []string{}})
	if err != nil {
		return err
	}
	return c.cluster.identify(meta.ClusterID)
}

// interruptible runs call, and breaks the connection if ctx ends first.
func (c *Conn) interruptible(ctx context.Context, call func() error) error {
	stop := context.AfterFunc(ctx, c.Break)
	err := call()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// Break fails whatever is under way. Any goroutine may call it.
func (c *Conn) Break() { _ = c.socket.Close() }

// Close frees the connection.
func (c *Conn) Close() {
	c.Break()
	_ = c.broker.Close()
}

// version is the newest version of an API that both sides speak.
func (c *Conn) version(key kmsg.Key, newest int16) int16 {
	return min(c.versions[key.Int16()], newest)
}

// send encodes a request in scratch and writes it.
func (c *Conn) send(scratch []byte, request kmsg.Request) error {
	c.sent++
	data := formatter.AppendRequest(scratch[:0], request, c.sent)
	if data == nil {
		return errors.New("the request is too large to encode")
	}
	return transfer(data, c.socket.SetWriteDeadline, c.socket.Write)
}

// receive reads the oldest unanswered request's response. Byte fields in it
// point into the buffer, which the caller must return.
func (c *Conn) receive(ctx context.Context, response kmsg.Response, budget *memory.Budget) (*memory.Buffer, error) {
	var head [8]byte
	if err := c.read(head[:]); err != nil {
		return nil, err
	}
	c.received++
	size, id := int(int32(binary.BigEndian.Uint32(head[:])))-4, int32(binary.BigEndian.Uint32(head[4:]))
	if size < 1 || size > maxResponseBytes || id != c.received {
		return nil, fmt.Errorf("unexpected response %d of %d bytes (the limit is %d)", id, size, maxResponseBytes)
	}
	buf, err := budget.Borrow(ctx, size)
	if err != nil {
		return nil, err
	}
	if err = c.read(buf.Bytes); err == nil {
		err = decode(buf.Bytes, response)
	}
	if err != nil {
		buf.Return()
		return nil, err
	}
	return buf, nil
}

func decode(body []byte, response kmsg.Response) error {
	if response.IsFlexible() {
		if body[0] != 0 {
			return errors.New("unexpected tags in a response header")
		}
		body = body[1:]
	}
	return response.ReadFrom(body)
}

func (c *Conn) read(data []byte) error {
	err := transfer(data, c.socket.SetReadDeadline, func(rest []byte) (int, error) {
		if err := c.lowWater.expect(len(rest)); err != nil {
			return 0, err
		}
		n, err := c.socket.Read(rest)
		if errors.Is(err, os.ErrDeadlineExceeded) && c.lowWater.bytes > 1 {
			// On a slow link, less than the mark may have come.
			if err = cmp.Or(c.lowWater.expect(1), c.socket.SetReadDeadline(time.Now().Add(time.Second))); err == nil {
				return c.socket.Read(rest)
			}
		}
		return n, err
	})
	return cmp.Or(err, c.lowWater.expect(1))
}

// transfer moves data under a deadline that a slow but live link keeps renewing.
func transfer(data []byte, deadline func(time.Time) error, move func([]byte) (int, error)) error {
	for len(data) > 0 {
		if err := deadline(time.Now().Add(silenceTimeout)); err != nil {
			return err
		}
		n, err := move(data)
		if err != nil && (n == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return err
		}
		data = data[n:]
	}
	return nil
}
