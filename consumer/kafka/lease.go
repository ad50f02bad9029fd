package kafka

import (
	"errors"
	"time"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/internal/wait"
)

var errLeaseExpired = errors.New("the coordinator has not confirmed the membership in time")

// keepLease sends heartbeats, during a join too. A member that cannot show by
// an answered one that it is still in the group gives up its partitions a
// little before the coordinator can hand them to another.
func (s *session) keepLease() {
	for retry := new(retrier); s.ctx.Err() == nil; {
		delay := s.config.Consumer.Group.Heartbeat.Interval
		if err := s.heartbeat(); err == nil {
			retry.succeeded()
		} else if _, report := retry.failed(); report && s.ctx.Err() == nil {
			s.logger.Warn("heartbeats are failing", "error", err)
		}
		wait.Sleep(s.ctx, delay)
	}
}

// heartbeat returns an error only if the coordinator gave no verdict on the member.
func (s *session) heartbeat() error {
	s.mu.Lock()
	request := &sarama.HeartbeatRequest{Version: 3, GroupId: s.group, MemberId: s.memberID, GenerationId: s.generation, GroupInstanceId: s.instanceID}
	s.mu.Unlock()
	if request.GenerationId == noGeneration {
		return nil
	}
	sent := time.Now()
	_, err := askCoordinator(s.ctx, s.cluster, s.heartbeatLink, (*sarama.Broker).Heartbeat, request,
		func(r *sarama.HeartbeatResponse) sarama.KError { return r.Err })

	s.mu.Lock()
	defer s.mu.Unlock()
	if request.MemberId != s.memberID || request.GenerationId != s.generation {
		return nil // overtaken by a join
	}
	switch {
	case err == nil:
		s.renewLease(sent, true)
	case errors.Is(err, sarama.ErrRebalanceInProgress):
		s.renewLease(sent, false)
		s.rejoin()
	case errors.Is(err, sarama.ErrIllegalGeneration):
		// During a join this only means that its answer is on its way.
		if !s.mustJoin {
			s.loseAll(err)
		}
	case isAny(err, sarama.ErrUnknownMemberId, sarama.ErrFencedInstancedId):
		s.heed(request.MemberId, err)
	case errors.Is(err, sarama.ErrGroupAuthorizationFailed):
		s.fail(s.explainFatal(err))
	default:
		return err
	}
	return nil
}

// heed acts on an answer that says that the member is out of the group.
func (s *session) heed(memberID string, answer error) {
	if memberID != s.memberID || s.left || !isAny(answer, sarama.ErrUnknownMemberId, sarama.ErrFencedInstancedId) {
		return
	}
	s.loseAll(answer)
	s.generation = noGeneration
	if errors.Is(answer, sarama.ErrFencedInstancedId) {
		s.fail(s.explainFatal(answer)) // keep the id: joining without it would fence the other member
	} else {
		s.memberID = ""
	}
}

// renewLease counts from when the answered request was sent. During a rebalance
// the coordinator also evicts a member whose join has not arrived within the
// rebalance timeout, however often it heartbeats.
func (s *session) renewLease(sent time.Time, stable bool) {
	s.expireLease()
	if stable && sent.After(s.stableAt) {
		s.stableAt = sent
	}
	group := s.config.Consumer.Group
	end := min(sent.Sub(s.born)+withMargin(group.Session.Timeout), s.stableAt.Sub(s.born)+withMargin(group.Rebalance.Timeout))
	if int64(end) <= s.leaseEnd.Load() {
		return
	}
	s.leaseEnd.Store(int64(end))
	if s.leaseTimer == nil {
		s.leaseTimer = time.AfterFunc(time.Hour, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.expireLease()
		})
	}
	s.leaseTimer.Reset(end - time.Since(s.born))
}

func withMargin(timeout time.Duration) time.Duration { return timeout - timeout/10 }

func (s *session) leaseHeld(now time.Time) bool { return int64(now.Sub(s.born)) < s.leaseEnd.Load() }

func (s *session) expireLease() {
	if !s.leaseHeld(time.Now()) && (len(s.owned) > 0 || len(s.assigned) > 0) {
		s.loseAll(errLeaseExpired)
	}
}

// loseAll gives up every partition without a commit, and asks for a new assignment.
func (s *session) loseAll(cause error) {
	if len(s.owned) > 0 && !s.left {
		s.logger.Error("partitions lost; work since their last commit will repeat", "partitions", len(s.owned), "cause", cause)
	}
	for _, p := range s.owned {
		s.lose(p, cause)
	}
	s.assigned = nil
	s.rejoin()
}
