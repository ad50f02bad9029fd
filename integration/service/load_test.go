package service

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
)

const (
	clients = 6
	// burst messages are published every workTime.
	burst = 5
)

// load is a stream of requests and messages, each with an id of its own. Read it after stop.
type load struct {
	stop func()

	mu                  sync.Mutex
	answered, published []string
	failures            []error // of requests
}

func (r *rig) startLoad(p *proxy) *load {
	ctx := r.t.Context()
	publisher, err := kafka.Broker{Addrs: []string{r.Kafka}}.NewPublisher(ctx)
	r.own(publisher, err)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}, Timeout: patience}

	var (
		senders sync.WaitGroup
		stopped atomic.Bool
		ids     atomic.Int64
	)
	nextID := func() string { return strconv.FormatInt(ids.Add(1), 10) }
	l := &load{stop: func() {
		stopped.Store(true)
		senders.Wait()
	}}
	r.t.Cleanup(l.stop)
	for range clients {
		senders.Go(func() {
			for !stopped.Load() {
				l.post(ctx, client, p.URL+"/orders", nextID())
			}
		})
	}
	senders.Go(func() {
		for ; !stopped.Load(); time.Sleep(workTime) {
			var messages []consumer.Message
			for range burst {
				id := nextID()
				l.published = append(l.published, id)
				messages = append(messages, consumer.Message{Topic: r.Topic, Key: []byte(id), Value: []byte(id)})
			}
			if err := publisher.Publish(ctx, messages...); err != nil {
				r.t.Errorf("publishing: %v", err)
				return
			}
		}
	})
	return l
}

func (l *load) post(ctx context.Context, client *http.Client, url, id string) {
	err := call(ctx, client, http.MethodPost, url, id)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, err)
	} else {
		l.answered = append(l.answered, id)
	}
}

// call fails unless the whole answer arrives, with status 200.
func call(ctx context.Context, client *http.Client, method, url, body string) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(string(answer)))
	}
	return err
}
