package scheduler

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// schedule returns the first tick after a time, or the zero time if there is none.
type schedule func(after time.Time) time.Time

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

func parseSchedule(text string, zone *time.Location) (schedule, error) {
	fields := strings.Fields(strings.ToLower(text))
	switch {
	case len(fields) > 0 && fields[0] == "@every" && zone != time.UTC:
		return nil, errors.New("an interval counts from the Unix epoch, whatever the Zone; use a cron expression for local times")
	case len(fields) > 0 && fields[0] == "@every":
		return parseInterval(strings.Join(fields[1:], ""))
	case strings.Contains(text, "="):
		return nil, errors.New("give the time zone in Zone")
	case len(fields) == 5 && strings.Contains(text, "?"):
		return nil, errors.New("with ? it needs 6 fields, seconds first")
	case len(fields) == 5 || len(fields) == 6:
		last := &fields[len(fields)-1]
		*last = sundayLast.ReplaceAllString(sundayAlone.ReplaceAllString(*last, "${1}0$2"), "${1}6,0$2")
		if err := checkFields(fields); err != nil {
			return nil, err
		}
	}
	parsed, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	spec := parsed.(*cron.SpecSchedule)
	spec.Location = time.UTC
	const wildcard = 1 << 63
	if (spec.Dom|spec.Dow)&wildcard == 0 && (len(fields) == 6 || fields[2][0] == '*' || fields[4][0] == '*') {
		return nil, errors.New("it limits both the day of the month and of the week, which some schedulers read as both and others as either; make one of them *")
	}
	if spec.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("it never fires")
	}
	return inZone(spec, zone), nil
}

// Cron and Spring also write Sunday as 7, and end a range with it. The parser knows only 0.
var (
	sundayAlone = regexp.MustCompile(`(^|,)7(,|$)`)
	sundayLast  = regexp.MustCompile(`((?:[1-6]|mon|tue|wed|thu|fri|sat|0)-)(?:7|sun)(,|$)`)
	step        = regexp.MustCompile(`/(\d+)`)
)

// checkFields names the field at fault, which the parser does not, and refuses a step that it would silently shorten.
func checkFields(fields []string) error {
	kinds := []struct {
		name, values string
		span         int
	}{
		{"second", "0-59", 60}, {"minute", "0-59", 60}, {"hour", "0-23", 24},
		{"day of the month", "1-31", 31}, {"month", "1-12 or JAN-DEC", 12}, {"day of the week", "0-7 or SUN-SAT", 7},
	}[6-len(fields):]
	for i, kind := range kinds {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[i] = fields[i]
		if _, err := cronParser.Parse(strings.Join(alone, " ")); err != nil || strings.Trim(fields[i], ",") == "" {
			return fmt.Errorf("the %s is %q; it takes *, %s, lists, rising ranges and /steps", kind.name, fields[i], kind.values)
		}
		for _, match := range step.FindAllStringSubmatch(fields[i], -1) {
			if n, _ := strconv.Atoi(match[1]); n > kind.span {
				return fmt.Errorf("the %s has a step of %d, which is more than its range; use @every", kind.name, n)
			}
		}
	}
	return nil
}

// parseInterval counts from the Unix epoch, so that all replicas agree on the ticks.
func parseInterval(text string) (schedule, error) {
	every, err := time.ParseDuration(text)
	if err != nil || every < time.Second || every%time.Second != 0 {
		return nil, errors.New("the interval must be a whole number of seconds with the units s, m or h, such as 90s or 24h")
	}
	seconds := int64(every / time.Second)
	return func(after time.Time) time.Time { return time.Unix((after.Unix()/seconds+1)*seconds, 0) }, nil
}

// inZone reads spec as wall-clock time in the zone, one stretch of constant UTC
// offset at a time. A job for every hour simply follows real time. For any
// other, a time that daylight saving skips fires as the gap ends, and one that
// it repeats fires the first time only.
func inZone(spec *cron.SpecSchedule, zone *time.Location) schedule {
	const allHours = 1<<24 - 1
	everyHour := spec.Hour&allHours == allHours
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	return func(after time.Time) time.Time {
		for stretch := after; ; {
			offset := offsetAt(stretch)
			start, end := stretch.In(zone).ZoneBounds()
			if !end.IsZero() && !end.After(stretch) { // ZoneBounds ends a leap year a day early
				end = end.Add(24 * time.Hour)
			}
			wall := spec.Next(after.Add(offset).UTC())
			if wall.IsZero() {
				return wall
			}
			tick := wall.Add(-offset)
			switch {
			case end.IsZero() || tick.Before(end):
				if everyHour || start.IsZero() || !tick.Before(start.Add(offsetAt(start.Add(-time.Second))-offset)) {
					return tick
				}
				after = tick
			case !everyHour && tick.Before(end.Add(offsetAt(end)-offset)):
				return end
			default:
				stretch, after = end, end.Add(-time.Second)
			}
		}
	}
}

// oldestOfLast returns the oldest of the last n ticks after from and up to to,
// or the zero time if there is none. It searches back from to, so a long outage
// of a frequent job costs no more than a short one.
func (s schedule) oldestOfLast(n int, from, to time.Time) time.Time {
	if s(from).After(to) {
		return time.Time{}
	}
	for span := time.Second; ; span *= 2 {
		start, whole := to.Add(-span), span > to.Sub(from)/2
		if whole {
			start = from
		}
		var ticks []time.Time
		for tick := s(start); !tick.IsZero() && !tick.After(to); tick = s(tick) {
			ticks = append(ticks, tick)
		}
		switch {
		case len(ticks) >= n || whole && len(ticks) > 0:
			return ticks[max(len(ticks)-n, 0)]
		case whole:
			return time.Time{}
		}
	}
}
