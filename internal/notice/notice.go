// Package notice logs a lasting condition when it begins, changes and ends,
// rather than at every retry.
package notice

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
	"unicode"
)

// repeatAfter is how long a condition's wording must have stood before new wording
// is logged, because one outage produces many different errors.
const repeatAfter = time.Minute

// Logger remembers which conditions have been logged.
type Logger struct {
	log    *slog.Logger
	mu     sync.Mutex
	active map[string]posted // by key
}

type posted struct {
	cause string // without its digits
	at    time.Time
}

// NewLogger makes a logger that writes to log.
func NewLogger(log *slog.Logger) *Logger { return &Logger{log: log, active: map[string]posted{}} }

// Post logs the condition named key, unless it is already active for this cause.
func (l *Logger) Post(key string, level slog.Level, message, cause string, attrs ...slog.Attr) {
	changed := l.activate(key, withoutDigits(cause))
	if changed {
		l.log.LogAttrs(context.Background(), level, message, append(attrs, slog.String("cause", cause))...)
	}
}

// activate reports whether the condition is new, or has changed enough to be logged again.
func (l *Logger) activate(key, cause string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()

	old, active := l.active[key]
	if active && (old.cause == cause || time.Since(old.at) <= repeatAfter) {
		return false
	}
	l.active[key] = posted{cause: cause, at: time.Now()}
	return true
}

// withoutDigits makes causes equal that differ only in ports, offsets and counts.
func withoutDigits(cause string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1
		}
		return r
	}, cause)
}

// Clear logs message if the condition named key was active.
func (l *Logger) Clear(key, message string, attrs ...slog.Attr) {
	l.mu.Lock()
	_, wasActive := l.active[key]
	delete(l.active, key)
	l.mu.Unlock()

	if wasActive {
		l.log.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
	}
}

// Track posts err as a warning, or clears the condition if err is nil. Errors
// that come of stopping are not logged.
func (l *Logger) Track(ctx context.Context, key string, err error, failing, recovered string, attrs ...slog.Attr) {
	if err == nil {
		l.Clear(key, recovered, attrs...)
	} else if ctx.Err() == nil {
		l.Post(key, slog.LevelWarn, failing, err.Error(), attrs...)
	}
}

// Forget ends conditions without a word. It is for those whose subject is gone.
func (l *Logger) Forget(keys ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		delete(l.active, key)
	}
}
