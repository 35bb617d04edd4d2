package state

// The daemons that write to a target: their signs of life and their producer ids.

import (
	"strconv"
	"time"
)

const ownerMemory = 7 * 24 * time.Hour

type owner struct {
	wrote time.Time // by its clock
	seen  time.Time // by ours
}

func (v *view) applyOwner(name string, value []byte) error {
	if value == nil {
		delete(v.owners, name)
		return nil
	}

	o := owner{seen: time.Now()}
	if err := o.wrote.UnmarshalText(value); err != nil {
		return err
	}
	v.owners[name] = o
	return nil
}

// Beat queues a sign of life, by which other daemons know not to take an
// owner's lanes back.
func (s *Store) Beat(owner string) {
	s.putOne(plainKey(kindOwner, owner), time.Now().UTC().AppendFormat(nil, time.RFC3339Nano))
}

// Silence is how long an owner has not been heard from, by our own clock.
func (v *view) Silence(name string) time.Duration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return time.Since(v.owners[name].seen)
}

// Age is how long ago an owner last gave a sign of life, going by its own clock.
func (v *view) Age(name string) time.Duration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return time.Since(v.owners[name].wrote)
}

// ForgetOwners queues the removal of signs of life and reports that are long past.
func (s *Store) ForgetOwners() {
	s.mu.RLock()
	defer s.mu.RUnlock()

	for name, report := range s.reports {
		if time.Since(report.Written) > ownerMemory {
			s.putOne(name.key(kindReport), nil)
		}
	}
	for name, o := range s.owners {
		if time.Since(o.wrote) > ownerMemory {
			s.putOne(plainKey(kindOwner, name), nil)
		}
	}
}

func (v *view) applyProducer(name string) error {
	id, err := strconv.ParseInt(name, 10, 64)
	if err != nil {
		return errBadKey
	}
	v.producers[id] = true
	return nil
}

// Register queues the note that a producer id is a mirror's. It is kept for good.
func (s *Store) Register(producer int64) {
	if !s.Mirrored(producer) {
		s.putOne(plainKey(kindProducer, strconv.FormatInt(producer, 10)), []byte("{}"))
	}
}

// Mirrored reports whether a producer id on this cluster belongs to a mirror.
func (v *view) Mirrored(producer int64) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.producers[producer]
}
