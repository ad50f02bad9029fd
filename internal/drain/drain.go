// Package drain lets a context tell running work that a drain has begun.
package drain

import "context"

type key struct{}

// With returns a context whose [Begun] is the channel.
func With(ctx context.Context, begun <-chan struct{}) context.Context {
	return context.WithValue(ctx, key{}, begun)
}

// Begun returns nil for a context that has no such channel.
func Begun(ctx context.Context) <-chan struct{} {
	begun, _ := ctx.Value(key{}).(<-chan struct{})
	return begun
}
