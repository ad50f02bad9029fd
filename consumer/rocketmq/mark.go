package rocketmq

import (
	"context"
	"errors"

	"github.com/lastcall/lastcall/ack"
	"github.com/lastcall/lastcall/internal/remoting"
)

// markQueue has a queue's mark as its offset. The broker stores an offset for any
// queue id, under the group's own permissions, and its tools list only the real ones.
func (h *hold) markQueue() remoting.Queue {
	const firstMarkID = 1_000_000
	q := h.id
	q.ID += firstMarkID
	return q
}

func (h *hold) readMark() error {
	if h.broker.Broadcast {
		return nil
	}
	return h.cluster.onMaster(h.alive, h.id, func(addr string) (err error) {
		h.mark, err = h.cluster.Committed(h.alive, addr, h.group, h.markQueue())
		if _, answered := errors.AsType[*remoting.Refusal](err); answered { // it has none
			return nil
		}
		return err
	})
}

// commitMarked stores the offset, and then the mark if it has changed.
func (h *hold) commitMarked(ctx context.Context, p ack.Position) error {
	if err := h.commit(ctx, p.Offset); err != nil || h.broker.Broadcast {
		return err
	}
	h.commitTurn.Lock()
	defer h.commitTurn.Unlock()
	if p.Mark == h.mark {
		return nil
	}
	h.mark = -1
	return h.cluster.onMaster(ctx, h.id, func(addr string) error {
		err := h.cluster.Commit(ctx, addr, h.group, h.markQueue(), p.Mark)
		if _, answered := errors.AsType[*remoting.Refusal](err); err == nil || answered { // a broker that takes no marks still takes offsets
			h.mark, err = p.Mark, nil
		}
		return err
	})
}
