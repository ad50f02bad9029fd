package scheduler

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// schedule returns the first tick after a time, or the zero time if there is none.
type schedule func(after time.Time) time.Time

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

func parseSchedule(text string, zone *time.Location) (schedule, error) {
	fields := strings.Fields(strings.ToLower(text))
	if len(fields) > 0 && fields[0] == "@every" {
		return parseInterval(strings.Join(fields[1:], ""))
	}
	if strings.Contains(text, "=") {
		return nil, errors.New("give the time zone in Zone")
	}
	parsed, err := cronParser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	spec := parsed.(*cron.SpecSchedule)
	spec.Location = time.UTC
	const wildcard = 1 << 63
	if len(fields) == 6 && (spec.Dom|spec.Dow)&wildcard == 0 {
		return nil, errors.New("it limits both the day of the month and of the week, which Spring reads as both and cron as either; make one of them ?")
	}
	if spec.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("it never fires")
	}
	return inZone(spec, zone), nil
}

// parseInterval counts from the Unix epoch, so that all replicas agree on the ticks.
func parseInterval(text string) (schedule, error) {
	every, err := time.ParseDuration(text)
	if err != nil {
		return nil, err
	}
	if every < time.Second || every%time.Second != 0 {
		return nil, fmt.Errorf("the interval %v is not a positive whole number of seconds", every)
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
