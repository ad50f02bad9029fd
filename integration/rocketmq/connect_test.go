package rocketmq_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/consumer"
)

const wrongSecret = "wrong-secret"

// failsClearly checks that do returns by itself, with one line that has the words and no secret.
func (f *fixture) failsClearly(words string, do func(context.Context) error) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), patience)
	defer cancel()
	err := do(ctx)
	if err == nil || ctx.Err() != nil {
		f.Fatalf("got %v, and the wait ended with %v", err, ctx.Err())
	}
	f.Log(err)
	if text := err.Error(); !strings.Contains(text, words) || strings.Contains(text, "\n") || f.broker.SecretKey != "" && strings.Contains(text, f.broker.SecretKey) {
		f.Errorf("want one line with %q and no secret", words)
	}
}

func TestMistakeGivesOneClearError(t *testing.T) {
	t.Parallel()
	nameServer := func(f *fixture, addr string) { f.broker.NameServers = []string{addr} }
	for name, c := range map[string]struct {
		spoil        func(f *fixture, topic *string)
		words        string
		consumerOnly bool
	}{
		"no name server": {func(f *fixture, _ *string) { f.broker.NameServers = nil }, "NameServers is empty", false},
		"closed port": {func(f *fixture, _ *string) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			f.must(err)
			f.must(l.Close())
			nameServer(f, l.Addr().String())
		}, "connection refused", false},
		"silent listener": {func(f *fixture, _ *string) {
			nameServer(f, f.listen(func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }))
		}, "no answer in time", false},
		"missing topic":      {func(_ *fixture, topic *string) { *topic = "absent" }, `"absent": it does not exist`, false},
		"bad SQL":            {func(f *fixture, _ *string) { f.broker.SQL = "amount >" }, `SQL filter "amount >"`, true},
		"bad tag":            {func(f *fixture, _ *string) { f.broker.Tags = []string{"a || b"} }, `Tags has "a || b"`, false},
		"wrong secret":       {func(f *fixture, _ *string) { f.broker.SecretKey = wrongSecret }, "refuses the AccessKey", false},
		"unknown access key": {func(f *fixture, _ *string) { f.broker.AccessKey = "nobody" }, `refuses the AccessKey "nobody"`, false},
		"no credentials":     {func(f *fixture, _ *string) { f.broker.AccessKey, f.broker.SecretKey = "", "" }, "AccessKey", false},
		"only an access key": {func(f *fixture, _ *string) { f.broker.SecretKey = "" }, "needs both", false},
		"only a secret":      {func(f *fixture, _ *string) { f.broker.AccessKey = "" }, "needs both", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, guarded)
			topic := f.topic(1)
			c.spoil(f, &topic)
			f.failsClearly(c.words, f.consumer(consumer.Topic{Name: topic, Handler: alwaysFail}).Run)
			if c.consumerOnly {
				return
			}
			f.failsClearly(c.words, func(ctx context.Context) error {
				publisher, err := f.broker.NewPublisher(ctx)
				if err != nil {
					return err
				}
				defer publisher.Close()
				return publisher.Publish(ctx, text(topic, "refused"))
			})
		})
	}
}
