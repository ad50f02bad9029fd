package kafka_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/consumer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

func receive[T any](t *testing.T, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("waited %v for %s", patience, what)
	}
	return value
}

// wantError requires an error that has all the given texts, in any case, and logs it for a reader to judge.
func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", texts)
	}
	t.Log(err)
	for _, text := range texts {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(text)) {
			t.Errorf("the error lacks %q", text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func numberOf(m *consumer.Message) int {
	n, _ := strconv.Atoi(string(m.Value))
	return n
}

// journal collects messages from handlers.
type journal struct {
	mu       sync.Mutex
	messages []*consumer.Message
}

func (j *journal) handle(_ context.Context, m *consumer.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.messages = append(j.messages, m)
	return nil
}

func (j *journal) all() []*consumer.Message {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.messages)
}

func (j *journal) count() int { return len(j.all()) }

func (j *journal) await(t *testing.T, count int) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d messages", count), func() bool { return j.count() >= count })
}

// wantNumbers requires exactly these numbers, in any order.
func (j *journal) wantNumbers(t *testing.T, want ...int) {
	t.Helper()
	var got []int
	for _, m := range j.all() {
		got = append(got, numberOf(m))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("handled %v, want %v", got, want)
	}
}

// wantOnceInOrder requires count different numbers, rising within each key.
func (j *journal) wantOnceInOrder(t *testing.T, count int) {
	t.Helper()
	seen, last := map[int]bool{}, map[string]int{}
	for _, m := range j.all() {
		n := numberOf(m)
		if seen[n] {
			t.Fatalf("message %d was repeated", n)
		}
		if n < last[string(m.Key)] {
			t.Fatalf("message %d ran after %d of the same key", n, last[string(m.Key)])
		}
		seen[n], last[string(m.Key)] = true, n
	}
	wantEqual(t, "the number of messages handled", len(seen), count)
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}
