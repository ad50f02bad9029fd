package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/remoting"
	"github.com/lastcall/lastcall/internal/wait"
)

// maxGroupName leaves room for %RETRY% in a topic's name, whose length the client reads as one byte.
const maxGroupName = 120

// prepare finds at the start what the client would pass over in silence: bad
// credentials, a bad filter, and a dead-letter topic that cannot be written.
func (s *session) prepare(ctx context.Context) error {
	if !validName.MatchString(s.group) || len(s.group) > maxGroupName {
		return fmt.Errorf("group %q must be at most %d letters, digits, - and _", s.group, maxGroupName)
	}
	for _, topic := range slices.Sorted(maps.Keys(s.deadLetterTopics)) {
		route, err := s.cluster.route(ctx, s.broker.qualify(topic))
		if err == nil && len(route.Readable) == 0 {
			err = errors.New("it has no readable queue")
		}
		if err == nil {
			err = s.probe(ctx, route.Readable[0])
		}
		if err != nil {
			return fmt.Errorf("topic %q: %w", topic, err)
		}
		if err := s.prepareDeadLetterTopic(ctx, s.broker.qualify(s.deadLetterTopics[topic]), route); err != nil {
			return fmt.Errorf("dead-letter topic %q: %w", s.deadLetterTopics[topic], err)
		}
	}
	return nil
}

func (s *session) probe(ctx context.Context, q remoting.Queue) error {
	return s.cluster.onMaster(ctx, q, func(addr string) error {
		_, err := s.cluster.Committed(ctx, addr, s.group, q)
		if _, answered := errors.AsType[*remoting.Refusal](err); err != nil && !answered {
			return fmt.Errorf("broker %w", err)
		}
		if remoting.Refused(err, remoting.NoPermission) {
			return fmt.Errorf("the broker refuses the AccessKey %q for it or for group %q: %w", s.broker.AccessKey, s.group, err)
		}
		if s.broker.SQL != "" {
			if err := s.cluster.CheckSQL(ctx, addr, s.group, q.Topic, s.broker.SQL); err != nil {
				return fmt.Errorf("the broker refuses the SQL filter %q: %w", s.broker.SQL, err)
			}
		}
		return nil
	})
}

// prepareDeadLetterTopic creates a missing topic, with one queue on each of its source's brokers.
func (s *session) prepareDeadLetterTopic(ctx context.Context, name string, source remoting.Route) error {
	route, err := s.cluster.route(ctx, name)
	if errors.Is(err, errNoTopic) {
		s.logger.Info("creating the dead-letter topic", "topic", name)
		for _, addr := range source.Masters {
			// A busy broker answers late but creates it all the same, so only a refusal is final.
			if refusal, ok := errors.AsType[*remoting.Refusal](s.cluster.CreateTopic(ctx, addr, name, 1)); ok {
				return fmt.Errorf("it does not exist and cannot be created; create it, or name another in DeadLetterTopic: %w", refusal)
			}
		}
		for began := time.Now(); errors.Is(err, errNoTopic) && time.Since(began) < 10*time.Second && wait.Sleep(ctx, 20*time.Millisecond); {
			route, err = s.cluster.route(ctx, name)
		}
	}
	if err == nil && len(route.Writable) == 0 {
		err = errors.New("it has no writable queue")
	}
	return errors.Join(err, ctx.Err())
}
