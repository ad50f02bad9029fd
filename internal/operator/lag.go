package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Position is where a group is in a partition.
type Position struct {
	Partition
	// Committed is nil if the group has no offset here.
	Committed *int64 `json:"position"`
	// Lag counts the offsets from Committed, or from Oldest if that is later. Admins leave it zero.
	Lag int64 `json:"lag"`
}

// GroupLag is a group's positions, in order of topic.
type GroupLag struct {
	Group      string     `json:"group"`
	Lag        int64      `json:"lag"`
	Partitions []Position `json:"partitions"`
}

// Lag fails for a group that has no offsets, since a misspelt name must not look like a lag of zero.
func Lag(ctx context.Context, admin Admin, group string) (GroupLag, error) {
	positions, err := admin.Positions(ctx, group)
	if err != nil {
		return GroupLag{}, fmt.Errorf("group %q: %w", group, err)
	}
	if len(positions) == 0 {
		return GroupLag{}, fmt.Errorf("group %q is unknown, or has no committed offsets", group)
	}
	slices.SortStableFunc(positions, func(a, b Position) int { return cmp.Compare(a.Topic, b.Topic) })
	result := GroupLag{Group: group, Partitions: positions}
	for i := range positions {
		p := &positions[i]
		from := p.Oldest
		if p.Committed != nil {
			from = max(from, *p.Committed)
		}
		p.Lag = max(0, p.End-from)
		result.Lag += p.Lag
	}
	return result, nil
}
