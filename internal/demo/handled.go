package demo

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Handled is an entry of the record: one successful run of a handler.
type Handled struct {
	// ID counts the messages from 0, in the order in which they were sent.
	ID        int
	Key       string
	Partition int32
	Offset    int64
	Attempt   int
	Worker    string
	At        time.Time
}

func (h Handled) line() string {
	return fmt.Sprintf("%d %s %d %d %d %s %d", h.ID, h.Key, h.Partition, h.Offset, h.Attempt, h.Worker, h.At.UnixNano())
}

func parseHandled(line string) (Handled, error) {
	fields := strings.Split(line, " ")
	if len(fields) != 7 {
		return Handled{}, errors.New("it does not have 7 fields")
	}
	var errs []error
	number := func(i int) int64 {
		n, err := strconv.ParseInt(fields[i], 10, 64)
		if err != nil {
			errs = append(errs, err)
		}
		return n
	}
	h := Handled{
		ID: int(number(0)), Key: fields[1], Partition: int32(number(2)), Offset: number(3),
		Attempt: int(number(4)), Worker: fields[5], At: time.Unix(0, number(6)),
	}
	return h, errors.Join(errs...)
}
