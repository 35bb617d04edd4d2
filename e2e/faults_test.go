package e2e

// The faults of TestNoSurfaceIsGreenWhileTheCopyIsWrongOrStalled.

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/proxy"
	"mirrord/internal/status"
)

// fault befalls a daemon that has delivered ten records.
type fault struct {
	name string
	// options are more keys of the mirror, and spoolOptions of the spool.
	options      []string
	spoolOptions string
	// setUp, unless nil, makes the topic.
	setUp func(*subject)
	harm  func(*subject)
	// again is called until every fault's alerts fire.
	again func(s *subject, firing []string)
	heal  func(*subject)

	// harmless says that the copy stays whole and current, and permanent that it never is again.
	harmless, permanent bool
	// askedFor says that the configuration wants the loss, so that the run still ends with 0.
	askedFor bool
	// alerts must fire, and only mayAlert besides.
	alerts, mayAlert string
}

const behind = "Lagging Stalled"

func cutTarget(s *subject) {
	s.west.proxy.Down()
	s.tp.fill(10)
}

func reconnect(s *subject) {
	s.east.proxy.Up()
	s.west.proxy.Up()
}

func restart(s *subject) { s.d = s.start() }

func (s *subject) writeOversized() {
	s.west.configure(s.tp.name, "max.message.bytes", "20000")
	s.tp.send(s.tp.padded(0, 1, 50_000)...)
}

func (s *subject) denial(operation kadm.ACLOperation) *kadm.ACLBuilder {
	return literal().Topics(s.tp.name).Deny("User:ANONYMOUS").DenyHosts("*").Operations(operation)
}

// deny allows the rest, since a topic with any ACL is no longer open to all.
func (s *subject) deny(operation kadm.ACLOperation) {
	allowance := literal().Topics(s.tp.name).Allow("User:ANONYMOUS").AllowHosts("*").Operations(kadm.OpAll)
	for _, acl := range []*kadm.ACLBuilder{allowance, s.denial(operation)} {
		_, err := s.east.admin.CreateACLs(s.t.Context(), acl)
		check(s.t, err)
	}
}

func (s *subject) lift(operation kadm.ACLOperation) {
	_, err := s.east.admin.DeleteACLs(s.t.Context(), s.denial(operation))
	check(s.t, err)
}

func harmlessFaults() []fault {
	return []fault{
		{name: "nothing", harm: func(*subject) {}},
		{name: "a marker", harm: func(s *subject) { s.tp.transactor().run(true, 5) }},
		{name: "an aborted transaction", harm: func(s *subject) { s.tp.transactor().run(false, 5) }},
		{name: "lost replies", harm: func(s *subject) {
			s.west.every(1, proxy.LoseReply, 3)
			s.tp.fill(10)
		}},
		{name: "a late request", harm: func(s *subject) {
			s.west.every(1, proxy.Delay, 1)
			s.tp.fill(10)
			s.d.awaitDelivery(s.tp)
			_, err := s.west.proxy.Release()
			check(s.t, err)
		}},
		{name: "forgotten connections", mayAlert: behind, harm: func(s *subject) {
			s.east.proxy.Swallow()
			s.west.proxy.Swallow()
			s.tp.fill(10)
		}},
		{name: "a kill that loses the spool", harm: func(s *subject) {
			s.d.Kill()
			s.deleteSpool()
			s.tp.fill(10)
			restart(s)
		}},
		{name: "the spool is removed", harm: func(s *subject) {
			check(s.t, os.Rename(s.spoolDir(), filepath.Join(s.dir, "removed")))
			s.tp.fill(10)
		}},
		{name: "a damaged segment", harm: func(s *subject) {
			cutTarget(s)
			s.awaitSpooled(s.tp)
			s.d.stop(0)
			segments := s.segments(s.tp, 0)
			data, err := os.ReadFile(segments[len(segments)-1])
			check(s.t, err)
			data[len(data)-2] ^= 1
			check(s.t, os.WriteFile(segments[len(segments)-1], data, 0o600))
			reconnect(s)
			restart(s)
		}},
	}
}

func stallingFaults() []fault {
	var open *transactor
	var crashed time.Time
	return []fault{
		{name: "the target is down", harm: cutTarget, heal: reconnect, alerts: "ClusterDown " + behind},
		{name: "the target hangs", heal: reconnect, alerts: "ClusterDown " + behind, harm: func(s *subject) {
			s.west.proxy.Hang()
			s.tp.fill(10)
		}},
		{name: "the source is down", heal: reconnect, alerts: "ClusterDown LagUnknown", mayAlert: behind, harm: func(s *subject) {
			s.east.proxy.Down()
			s.tp.fill(10)
		}},
		{name: "the source hangs", heal: reconnect, alerts: "ClusterDown LagUnknown", mayAlert: behind, harm: func(s *subject) {
			s.east.proxy.Hang()
			s.tp.fill(10)
		}},
		{
			name: "the source answers without records", alerts: behind,
			harm: func(s *subject) {
				s.east.proxy.Withhold(math.MaxInt)
				s.tp.fill(10)
			},
			heal: func(s *subject) { s.east.proxy.Withhold(0) },
		},
		{
			name: "the source denies its offsets", alerts: behind, mayAlert: "LagUnknown",
			harm: func(s *subject) {
				s.east.proxy.DenyOffsets(true)
				s.tp.fill(10)
			},
			heal: func(s *subject) { s.east.proxy.DenyOffsets(false) },
		},
		{
			name: "another cluster answers for the target", alerts: "LanesBlocked " + behind, mayAlert: "ClusterDown",
			harm: func(s *subject) {
				s.west.proxy.Divert(s.east.addrs[0])
				s.tp.fill(10)
			},
			heal: func(s *subject) { s.west.proxy.Divert(s.west.addrs[0]) },
		},
		{
			name: "the disk is full", alerts: "ClusterDown " + behind, mayAlert: "SpoolFilling TopicFillsSpool", heal: reconnect,
			setUp: func(s *subject) {
				s.tp = s.topic("subject", 1)
				check(s.t, s.mountSmallDisk())
			},
			harm: func(s *subject) {
				s.west.proxy.Down()
				s.tp.sendWith(s.east.client(kgo.ProducerBatchMaxBytes(100_000)), s.tp.padded(0, 1000, 5000)...)
			},
		},
		{name: "the daemon is dead", heal: restart, alerts: "Down", mayAlert: behind, harm: func(s *subject) {
			s.d.Kill()
			s.tp.fill(10)
		}},
		{
			name: "the daemon is frozen", alerts: "Down", mayAlert: behind,
			harm: func(s *subject) {
				s.d.Signal(syscall.SIGSTOP)
				s.frozen = true
				s.tp.fill(10)
			},
			heal: func(s *subject) {
				s.d.Signal(syscall.SIGCONT)
				s.frozen = false
			},
		},
		{
			name: "a crash loop", harm: cutTarget, heal: reconnect, alerts: "CrashLooping Lagging", mayAlert: "ClusterDown Stalled",
			again: func(s *subject, firing []string) {
				if time.Since(crashed) > 15*time.Second && !slices.Contains(firing, "CrashLooping") {
					s.d.Kill()
					restart(s)
					crashed = time.Now()
				}
			},
		},
		{
			name: "the spool is full", spoolOptions: "max_bytes: 16MiB", heal: reconnect,
			alerts: "SpoolFilling TopicFillsSpool", mayAlert: "ClusterDown " + behind,
			harm: func(s *subject) {
				s.west.proxy.Down()
				s.tp.send(s.tp.padded(0, 2000, 10_000)...)
			},
		},
		{
			name: "the source denies Read", alerts: "LanesBlocked " + behind, mayAlert: "LagUnknown",
			harm: func(s *subject) {
				s.deny(kadm.OpRead)
				s.d.awaitState(s.tp, 0, status.Blocked, "grant Read")
				s.tp.fill(10)
			},
			heal: func(s *subject) { s.lift(kadm.OpRead) },
		},
		{
			name: "the source hides the topic", alerts: "LanesBlocked LagUnknown", mayAlert: behind,
			harm: func(s *subject) {
				s.d.stop(0)
				s.tp.fill(10) // which the test may not do afterwards
				s.deny(kadm.OpAll)
				await(s.t, func() error { return wantEqual("listed", s.east.hasTopic(s.tp.name), false) })
				restart(s)
			},
			heal: func(s *subject) { s.lift(kadm.OpAll) },
		},
		{
			name: "the target refuses a record", harm: (*subject).writeOversized, alerts: "LanesBlocked " + behind, mayAlert: "SettingsDrift",
			heal: func(s *subject) { s.west.unconfigure(s.tp.name, "max.message.bytes") },
		},
		{
			name: "a transaction stays open", alerts: behind,
			harm: func(s *subject) {
				open = s.tp.transactor()
				check(s.t, open.begin(s.tp.records(0, 1)))
				s.tp.fill(10)
			},
			heal: func(*subject) { open.finish(true) },
		},
		{
			name: "the lane is paused", alerts: behind,
			harm: func(s *subject) {
				s.command("lane", "pause", "--topic", s.tp.name).expect(0)
				s.tp.fill(10)
			},
			heal: func(s *subject) { s.command("lane", "resume", "--topic", s.tp.name).expect(0) },
		},
		{
			name: "the copy is deleted", alerts: "LanesBlocked", mayAlert: "LagUnknown " + behind,
			harm: func(s *subject) { s.west.deleteTopic(s.tp.name) },
			heal: func(s *subject) { s.command("lane", "reseed", "--topic", s.tp.name).expect(0) },
		},
	}
}

func losingFaults() []fault {
	return []fault{
		{name: "the source removes records", permanent: true, alerts: "RecordsLost", harm: func(s *subject) {
			s.d.stop(0)
			s.loseTen(s.tp)
			restart(s)
		}},
		{
			name: "a loss halts the lane", options: []string{"on_loss: halt"}, permanent: true, alerts: "RecordsLost LanesBlocked", mayAlert: behind,
			harm: func(s *subject) {
				s.d.stop(0)
				s.loseTen(s.tp)
				restart(s)
			},
			heal: func(s *subject) { s.command("lane", "resume", "--topic", s.tp.name).expect(0) },
		},
		{
			name: "a record is skipped", askedFor: true, options: []string{"on_refusal: skip"}, permanent: true, alerts: "RecordsLost", mayAlert: "SettingsDrift",
			harm: (*subject).writeOversized,
			heal: func(s *subject) { s.west.unconfigure(s.tp.name, "max.message.bytes") },
		},
		{name: "the source topic is made again", permanent: true, alerts: "RecordsLost", harm: func(s *subject) {
			s.east.deleteTopic(s.tp.name)
			s.tp = s.topic("subject", 1)
			s.tp.serial.Store(1000)
			s.tp.fill(5)
		}},
		{
			name: "a tombstone expires", alerts: "RecordsLost",
			setUp: func(s *subject) { s.tp = s.cleanedTopic("subject", "1000") },
			harm: func(s *subject) {
				s.d.stop(0)
				s.tp.deleteWithoutTrace("key-1")
				restart(s)
			},
			heal: func(s *subject) { s.command("prune", "--topic", s.tp.name).expect(0) },
		},
		{
			name: "the copy keeps less", permanent: true, alerts: "CopyKeepsLess", mayAlert: "SettingsDrift",
			harm: func(s *subject) {
				s.west.configure(s.tp.name, "retention.ms", "3600000")
				s.west.deleteRecords(s.tp.name, 0, 4)
			},
			heal: func(s *subject) {
				s.west.unconfigure(s.tp.name, "retention.ms")
				s.east.deleteRecords(s.tp.name, 0, 4)
			},
		},
	}
}

func newSubject(f fault, east, west *cluster) *subject {
	s := &subject{fault: f, scene: sceneOn(east.t, east, west, f.options...)}
	s.mirrors = []string{strings.Replace(s.mirrors[0], "300ms", "3s", 1)}
	s.spool = f.spoolOptions
	s.listen = fmt.Sprint("127.0.0.1:", broker.FreePort())
	return s
}

func (s *subject) begin() *subject {
	if s.setUp != nil {
		s.setUp(s)
	} else {
		s.tp = s.topic("subject", 1)
	}
	s.tp.fill(10)
	restart(s)
	s.d.awaitDelivery(s.tp)
	return s
}

// restoredSubjects have a cluster that is already restored. Their harm lets the daemon see that.
func restoredSubjects(c *cluster) []*subject {
	t := c.t
	source := newSubject(fault{
		name: "the source is restored", permanent: true, alerts: "RecordsLost", mayAlert: "ClusterDown LagUnknown",
		harm: func(s *subject) {
			s.tp.forget(0, 100, 200)
			s.tp.producer = s.east.client()
			s.tp.fill(150)
			reconnect(s)
		},
	}, connectReal(t, c.real), newCluster(t, "west"))
	target := newSubject(fault{
		name: "the target is restored", harmless: true, harm: reconnect, alerts: "RecordsLost", mayAlert: "ClusterDown",
	}, newCluster(t, "west"), connectReal(t, c.real))

	scenes := []*restoredScene{
		{scene: source.scene, restored: source.east, fate: keepsRunning},
		{scene: target.scene, restored: target.west, fate: keepsRunning},
	}
	restoreUnder(c, scenes)

	subjects := []*subject{source, target}
	for i, s := range subjects {
		s.tp = scenes[i].tp
		s.d = scenes[i].d
	}
	return subjects
}

func staleSubject(t *testing.T) *subject {
	t.Helper()
	c := newSplitCluster(t)
	east := c.view(t)
	s := newSubject(fault{
		name: "only a stale broker answers", alerts: "ClusterDown LagUnknown", mayAlert: behind,
		harm: func(s *subject) {
			c.relay.Cut()
			(&staleScene{scene: s.scene, split: east, tp: s.tp}).writeMore()
			s.d.awaitDelivery(s.tp)
			east.proxy.Isolate(c.Addrs()[currentBroker-1])
			s.tp.fill(10)
		},
		heal: func(*subject) {
			east.proxy.Isolate("")
			c.relay.Resume()
		},
	}, east, newCluster(t, "west")).begin()

	east.leadOnStaleBroker(s.tp.name)
	return s
}

func startSubjects(t *testing.T) []*subject {
	t.Helper()
	east := ownCluster(t, broker.Options{Settings: []string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found=true",
	}})
	subjects := []*subject{staleSubject(t)}
	subjects = append(subjects, restoredSubjects(east)...)

	harmless := harmlessFaults()
	for i := range harmless {
		harmless[i].harmless = true
	}
	for _, f := range slices.Concat(harmless, stallingFaults(), losingFaults()) {
		subjects = append(subjects, newSubject(f, connectReal(t, east.real), newCluster(t, "west")).begin())
	}
	return subjects
}
