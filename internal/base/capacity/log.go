package capacity

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Callers can cause logBurst lines at once, and then one a second.
const logBurst = 200

// LimitLog returns a logger for the lines that callers can cause. The next line written counts those that were dropped.
func LimitLog(log *slog.Logger, now func() time.Time) *slog.Logger {
	return slog.New(limitedLog{log.Handler(), now, rate.NewLimiter(1, logBurst), new(atomic.Int64)})
}

type limitedLog struct {
	slog.Handler
	now     func() time.Time
	lines   *rate.Limiter
	dropped *atomic.Int64
}

func (l limitedLog) Handle(ctx context.Context, record slog.Record) error {
	if !l.lines.AllowN(l.now(), 1) {
		l.dropped.Add(1)
		return nil
	}
	if dropped := l.dropped.Swap(0); dropped > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int64("lines_dropped", dropped))
	}
	return l.Handler.Handle(ctx, record)
}

func (l limitedLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.Handler = l.Handler.WithAttrs(attrs)
	return l
}

func (l limitedLog) WithGroup(name string) slog.Handler {
	l.Handler = l.Handler.WithGroup(name)
	return l
}
