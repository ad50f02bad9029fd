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

// makeOffsetTable stores an empty mark, for a queue that has no offset. A broker makes the table of a group's
// offsets in a topic at its first commit. Of two such at once it confirms both and may keep only one, so one that does not matter goes first, alone.
func (h *hold) makeOffsetTable(addr string) error {
	h.firstCommit.Lock()
	defer h.firstCommit.Unlock()
	return h.storeMark(h.alive, addr, 0)
}

func (h *hold) storeMark(ctx context.Context, addr string, mark int64) error {
	err := h.cluster.Commit(ctx, addr, h.group, h.markQueue(), mark)
	if _, answered := errors.AsType[*remoting.Refusal](err); answered { // a broker that takes no marks still takes offsets
		return nil
	}
	return err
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
		err := h.storeMark(ctx, addr, p.Mark)
		if err == nil {
			h.mark = p.Mark
		}
		return err
	})
}
