package web

import (
	"fmt"
	"io"
	"time"

	"github.com/countersign-gate/countersign/internal/ui/forms"
)

// liveHeader marks the requests with which a page's script keeps it up to date.
const liveHeader = "Countersign-Live"

// stamp changes with every row of the trail that the person can see, and with the minute for what time alone changes.
func stamp(origin forms.Origin, now time.Time) string {
	return fmt.Sprint(origin.Seen, " ", now.Unix()/60)
}

// Stamp changes when the live parts of a page should be fetched again.
func (f *frame) Stamp() string { return stamp(f.Origin, f.now) }

func (s *Site) livePages() {
	s.Handle("GET /live", func(v *Visit) error {
		v.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(v.Writer, stamp(v.origin, s.Now()))
		return nil
	})
	s.Handle("GET /live/layout", func(v *Visit) error {
		v.at = localPath(v.Query("of"))
		return v.sendView(&view{})
	})
}
