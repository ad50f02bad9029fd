// Package redislock keeps leases in Redis 5 or later. Each name is one key, so
// it works on a cluster as it does on one server.
//
// A failover, a restart or an eviction can lose a key. The name is then free
// while its holder still works, until that holder's next renewal. Tokens follow
// the server's clock and so go on rising; guard writes with sqllock.Store.Fence.
package redislock

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lock"
)

const keyPrefix = "lastcall:lock:1:"

// Store is a [lock.Store] in Redis.
type Store struct{ client redis.UniversalClient }

var _ lock.Store = (*Store)(nil)

// New returns a store on the client, which the caller keeps and closes after the last lease.
func New(client redis.UniversalClient) *Store { return &Store{client} }

// Check returns a required check that Redis answers.
func Check(name string, client redis.UniversalClient) lifecycle.Check {
	return lifecycle.Check{Name: name, Stage: lifecycle.StageCache, Run: func(ctx context.Context) error { return client.Ping(ctx).Err() }}
}

// HeedsDeadlines reports whether the client has ContextTimeoutEnabled; see [lock.Store].
func (s *Store) HeedsDeadlines() bool {
	switch c := s.client.(type) {
	case *redis.Client:
		return c.Options().ContextTimeoutEnabled
	case *redis.ClusterClient:
		return c.Options().ContextTimeoutEnabled
	}
	return false
}

// Each script begins by reading the clock and the lease. ARGV[1] is the holder.
// Times are in microseconds, which Lua's numbers hold exactly.
const prelude = `
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local lease = redis.call('HMGET', KEYS[1], 'holder', 'expires_at', 'token', 'note')
local running = (tonumber(lease[2]) or 0) > now
local held = running and lease[1] == ARGV[1]
local function integer(n) return string.format('%d', n) end
`

// A key without a note is kept for a day after its lease, so that its token
// outlasts a clock that steps back.
const keep = `
if not lease[4] then redis.call('PEXPIRE', KEYS[1], integer(ARGV[2] / 1000 + 86400000)) end
`

var (
	acquire = redis.NewScript(prelude + `
if running and not held then return false end
local token = held and lease[3] or integer(math.max((tonumber(lease[3]) or 0) + 1, now))
redis.call('HSET', KEYS[1], 'holder', ARGV[1], 'expires_at', integer(now + ARGV[2]), 'token', token)` + keep + `
return {token, integer(now), lease[4] or ''}`)

	renew = redis.NewScript(prelude + `
if not held then return false end
redis.call('HSET', KEYS[1], 'expires_at', integer(now + ARGV[2]))` + keep + `
return 1`)

	release = redis.NewScript(`
if redis.call('HGET', KEYS[1], 'holder') == ARGV[1] then redis.call('HDEL', KEYS[1], 'holder', 'expires_at') end
return 1`)

	swapNote = redis.NewScript(prelude + `
if not held then return false end
if (lease[4] or '') ~= ARGV[2] then return lease[4] or '' end
redis.call('HSET', KEYS[1], 'note', ARGV[3])
redis.call('PERSIST', KEYS[1])
return ARGV[3]`)
)

func (s *Store) run(ctx context.Context, script *redis.Script, name string, args ...any) *redis.Cmd {
	return script.Run(ctx, s.client, []string{keyPrefix + name}, args...)
}

// refusal gives a script's false its meaning.
func refusal(err, meaning error) error {
	if errors.Is(err, redis.Nil) {
		return meaning
	}
	return err
}

// Acquire implements [lock.Store].
func (s *Store) Acquire(ctx context.Context, name, holder string, ttl time.Duration) (lock.Grant, error) {
	reply, err := s.run(ctx, acquire, name, holder, ttl.Microseconds()).StringSlice()
	if err != nil {
		return lock.Grant{}, refusal(err, lock.ErrHeld)
	}
	token, tokenErr := strconv.ParseInt(reply[0], 10, 64)
	now, nowErr := strconv.ParseInt(reply[1], 10, 64)
	return lock.Grant{Token: token, Time: time.UnixMicro(now), Note: reply[2]}, errors.Join(tokenErr, nowErr)
}

// Renew implements [lock.Store].
func (s *Store) Renew(ctx context.Context, name, holder string, ttl time.Duration) error {
	return refusal(s.run(ctx, renew, name, holder, ttl.Microseconds()).Err(), lock.ErrLost)
}

// Release implements [lock.Store].
func (s *Store) Release(ctx context.Context, name, holder string) error {
	return s.run(ctx, release, name, holder).Err()
}

// SwapNote implements [lock.Store].
func (s *Store) SwapNote(ctx context.Context, name, holder, previous, next string) (string, error) {
	note, err := s.run(ctx, swapNote, name, holder, previous, next).Text()
	return note, refusal(err, lock.ErrLost)
}

// Notes implements [lock.Store].
func (s *Store) Notes(ctx context.Context, names ...string) ([]string, time.Time, error) {
	pipeline := s.client.Pipeline()
	replies := make([]*redis.SliceCmd, len(names))
	for i, name := range names {
		replies[i] = pipeline.HMGet(ctx, keyPrefix+name, "note")
	}
	now := pipeline.Time(ctx)
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, time.Time{}, err
	}
	notes := make([]string, len(names))
	for i, reply := range replies {
		notes[i], _ = reply.Val()[0].(string)
	}
	return notes, now.Val(), nil
}
