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

// settle is how long a condition's wording must have stood before new wording
// is logged, because one outage produces many different errors.
const settle = time.Minute

// Logger remembers which conditions have been logged.
type Logger struct {
	log *slog.Logger
	mu  sync.Mutex
	up  map[string]posted
}

type posted struct {
	gist string
	at   time.Time
}

// NewLogger makes a logger that writes to log.
func NewLogger(log *slog.Logger) *Logger { return &Logger{log: log, up: map[string]posted{}} }

// Post logs the condition named key, unless it is already up for this cause.
func (l *Logger) Post(key string, level slog.Level, message, cause string, attrs ...slog.Attr) {
	gist := strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1 // ports, offsets and counts are not news
		}
		return r
	}, cause)
	l.mu.Lock()
	old, up := l.up[key]
	news := !up || old.gist != gist && time.Since(old.at) > settle
	if news {
		l.up[key] = posted{gist, time.Now()}
	}
	l.mu.Unlock()
	if news {
		l.log.LogAttrs(context.Background(), level, message, append(attrs, slog.String("cause", cause))...)
	}
}

// Clear logs message if the condition named key was up.
func (l *Logger) Clear(key, message string, attrs ...slog.Attr) {
	l.mu.Lock()
	_, up := l.up[key]
	delete(l.up, key)
	l.mu.Unlock()
	if up {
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
