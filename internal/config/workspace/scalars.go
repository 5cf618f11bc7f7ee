package workspace

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

const (
	day           = 24 * time.Hour
	maxDuration   = 3650 * day
	minutesPerDay = 24 * 60
)

var (
	nameForm       = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	actionNameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$`)
	durationPart   = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?`)
	clockForm      = regexp.MustCompile(`^(\d{1,2}):([0-5]\d)(?::00)?$`)
)

// parseName reads a name that appears in URLs and rule names.
func parseName(text string) (string, error) {
	if !nameForm.MatchString(text) {
		return "", fmt.Errorf("%s cannot be a name: use up to 64 letters, digits, _, - and ., "+
			"starting with a letter or digit", strictyaml.Quote(text))
	}
	return text, nil
}

func parseActionName(text string) (string, error) {
	const most = 128
	if len(text) > most || !actionNameForm.MatchString(text) {
		return "", fmt.Errorf("%s cannot name an action: use up to %d letters, digits, _ and -, "+
			"with dots between the parts, as in orders.get", strictyaml.Quote(text), most)
	}
	return text, nil
}

// ParseDuration reads a duration as the file writes them: in ms, s, m, h or d.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	var total time.Duration
	for rest := text; ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, fmt.Errorf("%s is not a duration: write a number and one of ms, s, m, h, d, as in 30s or 7d", strictyaml.Quote(text))
		}
		unit, scale := part[2], time.Duration(1)
		if unit == "d" {
			unit, scale = "h", 24
		}
		length, err := time.ParseDuration(part[1] + unit)
		if err != nil || length > (maxDuration-total)/scale {
			return 0, fmt.Errorf("%s is too long: keep it within 3650d", strictyaml.Quote(text))
		}
		total += length * scale
		if rest = rest[len(part[0]):]; rest == "" {
			return total, nil
		}
	}
}

func parsePositiveDuration(text string) (time.Duration, error) {
	length, err := ParseDuration(text)
	if err == nil && length == 0 {
		return 0, fmt.Errorf("%s leaves no time at all: write a longer duration, or leave the key out", strictyaml.Quote(text))
	}
	return length, err
}

func parseLocation(text string) (*time.Location, error) {
	if strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	// "Local" would mean something else on each node.
	location, err := time.LoadLocation(text)
	if err != nil || text == "" || text == "Local" || text == "localtime" {
		return nil, fmt.Errorf("%s is not a time zone: write an IANA name with its capitals, "+
			"such as America/New_York or UTC", strictyaml.Quote(text))
	}
	return location, nil
}

// parseClock returns minutes since midnight.
func parseClock(text string) (int, error) {
	if parts := clockForm.FindStringSubmatch(text); parts != nil {
		hours, _ := strconv.Atoi(parts[1])
		minutes, _ := strconv.Atoi(parts[2])
		if total := hours*60 + minutes; total <= minutesPerDay {
			return total, nil
		}
	}
	return 0, fmt.Errorf("%s is not a time of day: use the 24-hour clock, as in 09:00 or 17:30", strictyaml.Quote(text))
}

func parseWeekday(text string) (time.Weekday, error) {
	for weekday := time.Sunday; weekday <= time.Saturday; weekday++ {
		if len(text) >= len("mon") && strings.HasPrefix(strings.ToLower(weekday.String()), strings.ToLower(text)) {
			return weekday, nil
		}
	}
	return 0, fmt.Errorf("%s is not a day: list each of mon, tue, wed, thu, fri, sat, sun that applies", strictyaml.Quote(text))
}

// personOr returns a parser for a mail address or one of the groups, which its error calls kind.
func personOr(kind string, groups ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if lower := strings.ToLower(text); slices.Contains(groups, lower) {
			return lower, nil
		}
		if !strings.Contains(text, "@") {
			return "", fmt.Errorf("%s is neither a mail address nor a %s: %s", strictyaml.Quote(text), kind, strictyaml.Suggest(text, groups))
		}
		return parseOneAddress(text)
	}
}

func parseOneAddress(text string) (string, error) {
	addresses, err := action.ParseAddresses(text)
	if err != nil {
		return "", err
	}
	if len(addresses) != 1 {
		return "", fmt.Errorf("%s is not one mail address: write exactly one here", strictyaml.Quote(text))
	}
	return addresses[0].Normal, nil
}
