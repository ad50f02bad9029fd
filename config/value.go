package config

import (
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errZero     = errors.New("cannot be 0; remove the key for the default")
	errNegative = errors.New("must not be negative")
)

// set parses text as v's type. Its errors do not quote the text.
func set(v reflect.Value, key, text string) (err error) {
	lower := strings.ToLower(text)
	var value any
	switch {
	case v.Type() == durationType:
		value, err = parseDuration(key, lower)
	case v.Kind() == reflect.Int:
		value, err = parseCount(key, lower)
	case v.Kind() == reflect.Float64:
		value, err = parseRate(lower)
	case v.Kind() == reflect.Bool:
		value, err = parseBool(lower)
	case key == "mechanism":
		value = strings.ToUpper(text)
	case v.Type() != reflect.TypeFor[string](): // one of a few words
		value = lower
	default:
		value = text
	}
	if err == nil {
		v.Set(reflect.ValueOf(value).Convert(v.Type()))
	}
	return err
}

// unitSpace finds the spaces of "1 m 30 s", but not that of "1 30s".
var unitSpace = regexp.MustCompile(`\pZ*([a-zµ]+)\pZ*`)

func parseDuration(key, text string) (time.Duration, error) {
	d, err := time.ParseDuration(unitSpace.ReplaceAllString(text, "$1"))
	_, notNumber := strconv.ParseFloat(text, 64)
	switch {
	case err != nil && notNumber == nil:
		return 0, errors.New("needs a unit: ms, s, m or h")
	case err != nil:
		return 0, errors.New("must be a duration such as 500ms, 30s, 5m or 1h30m")
	case d < 0:
		return 0, errNegative
	case d > 365*24*time.Hour:
		return 0, errors.New("must be at most a year")
	case d > 0:
		return d, nil
	case zeros[key] != 0:
		return zeros[key], nil
	}
	return 0, errZero
}

var size = regexp.MustCompile(`^(.*?) *([kmg])ib?$`)

func parseCount(key, text string) (int, error) {
	shift, want := 0, "must be a whole number"
	if key == "bytes" {
		want = "must be a whole number of bytes, KiB, MiB or GiB, such as 64MiB"
		if match := size.FindStringSubmatch(text); match != nil {
			text, shift = match[1], 10*(1+strings.Index("kmg", match[2]))
		}
	}
	n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	switch {
	case errors.Is(err, strconv.ErrRange) || n<<shift>>shift != n:
		return 0, errors.New("is too large")
	case err != nil:
		return 0, errors.New(want)
	case n < 0:
		return 0, errNegative
	case n == 0:
		return 0, errZero
	}
	return n << shift, nil
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if text != unlimited && (err != nil || !(rate > 0)) {
		return 0, errors.New("must be a number above 0, or " + unlimited)
	}
	return rate, nil
}

func parseBool(text string) (bool, error) {
	switch text {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("must be true or false")
}
