package flow_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/consumer"
)

const (
	fatalTopicVariable = "FLOW_FATAL_TOPIC"
	fatalValue         = "137"
	fatalStatus        = 42
)

func workUntilFatalMessage() error {
	name := os.Getenv(fatalTopicVariable)
	c, err := consumer.New(adapter(os.Args[1], os.Args[2]), consumer.Config{
		Group: name, Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Topics: []consumer.Topic{{Name: name, DeadLetterTopic: deadLetterTopic(name), Handler: func(_ context.Context, m *consumer.Message) error {
			if string(m.Value) == fatalValue {
				os.Exit(fatalStatus)
			}
			_, err := fmt.Println(string(m.Value))
			return err
		}}},
	})
	if err != nil {
		return err
	}
	return c.Run(context.Background())
}

func TestMessageThatExitsTheProcessIsDeadLetteredAlone(t *testing.T) {
	t.Parallel()
	for _, system := range systems {
		t.Run(system, func(t *testing.T) {
			t.Parallel()
			const sent, mostCrashes = 400, 8
			p := newTopic(t, system, 2)
			p.send(sent, 100)

			var mu sync.Mutex
			handled, crashes := map[string]bool{}, 0
			ctx, stop := context.WithCancel(t.Context())
			var restarts sync.WaitGroup
			defer restarts.Wait()
			defer stop()
			restarts.Go(func() {
				for ; crashes <= mostCrashes; crashes++ {
					worker := exec.CommandContext(ctx, os.Args[0], system, p.addr)
					worker.Env, worker.Stderr = append(os.Environ(), fatalTopicVariable+"="+p.name), t.Output()
					out, err := worker.StdoutPipe()
					if err != nil || worker.Start() != nil {
						return
					}
					for lines := bufio.NewScanner(out); lines.Scan(); {
						mu.Lock()
						handled[lines.Text()] = true
						mu.Unlock()
					}
					if _ = worker.Wait(); worker.ProcessState.ExitCode() != fatalStatus {
						return
					}
				}
			})
			p.eventually("a dead letter, and all the other messages", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return len(handled) == sent-1 && len(p.deadLetters.all()) > 0
			})
			stop()
			restarts.Wait()
			for _, m := range p.deadLetters.all() {
				if reason := string(m.Header(consumer.HeaderError)); string(m.Value) != fatalValue || !strings.Contains(reason, "process died") {
					t.Errorf("%s was dead-lettered: %s", m.Value, reason)
				}
			}
			t.Log(crashes, "crashes")
		})
	}
}
