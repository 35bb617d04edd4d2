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

// Board remembers which conditions have been logged.
type Board struct {
	log *slog.Logger
	mu  sync.Mutex
	up  map[string]posted
}

type posted struct {
	gist string
	at   time.Time
}

// NewBoard makes a board that writes to log.
func NewBoard(log *slog.Logger) *Board { return &Board{log: log, up: map[string]posted{}} }

// Post logs the condition named key, unless it is already up for this cause.
func (b *Board) Post(key string, level slog.Level, message, cause string, attrs ...slog.Attr) {
	gist := strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1 // ports, offsets and counts are not news
		}
		return r
	}, cause)
	b.mu.Lock()
	old, up := b.up[key]
	news := !up || old.gist != gist && time.Since(old.at) > settle
	if news {
		b.up[key] = posted{gist, time.Now()}
	}
	b.mu.Unlock()
	if news {
		b.log.LogAttrs(context.Background(), level, message, append(attrs, slog.String("cause", cause))...)
	}
}

// Clear logs message if the condition named key was up.
func (b *Board) Clear(key, message string, attrs ...slog.Attr) {
	b.mu.Lock()
	_, up := b.up[key]
	delete(b.up, key)
	b.mu.Unlock()
	if up {
		b.log.LogAttrs(context.Background(), slog.LevelInfo, message, attrs...)
	}
}

// Track posts err as a warning, or clears the condition if err is nil. Errors
// that come of stopping are not logged.
func (b *Board) Track(ctx context.Context, key string, err error, failing, mended string, attrs ...slog.Attr) {
	if err == nil {
		b.Clear(key, mended, attrs...)
	} else if ctx.Err() == nil {
		b.Post(key, slog.LevelWarn, failing, err.Error(), attrs...)
	}
}
