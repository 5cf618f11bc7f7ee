package workspace

import "time"

// ParseDuration reads a duration as the file writes them: in ms, s, m, h or d.
func ParseDuration(text string) (time.Duration, error) { return parseDuration(text) }
