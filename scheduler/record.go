package scheduler

import (
	"encoding/json"
	"fmt"
	"time"
)

// record is a job's progress. It is stored as JSON in the note of the job's
// lock, so only the holder can change it. The format is in docs/formats.md.
type record struct {
	Version int `json:"v"`
	// Done is the newest instant that needs no run. It starts at the job's first start.
	Done time.Time `json:"done"`
	// Claim is the tick that has begun and not ended, if any.
	Claim   *claim   `json:"claim,omitempty"`
	History []Result `json:"history,omitempty"`
}

type claim struct {
	Instant   time.Time `json:"instant"`
	Started   time.Time `json:"started"`
	Attempts  int       `json:"attempts"`
	Failures  int       `json:"failures,omitempty"`
	Takeovers int       `json:"takeovers,omitempty"`
	// RetryAt is set between attempts. Without it, a claim whose lock is free was cut short.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// Result is how one tick ended. Its times are the store's.
type Result struct {
	Instant  time.Time `json:"instant"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended"`
	Attempts int       `json:"attempts"`
	// Token is the fencing token of the lease under which it ended.
	Token int64 `json:"token"`
	// Error is empty after a success, and otherwise says, in at most 256 bytes, why the tick was given up.
	Error string `json:"error,omitempty"`
}

const (
	recordVersion = 1
	historyLength = 20
	maxErrorText  = 256
)

// parseRecord returns the zero record for an empty note.
func parseRecord(note string) (r record, err error) {
	if note == "" {
		return r, nil
	}
	if err := json.Unmarshal([]byte(note), &r); err != nil {
		return record{}, fmt.Errorf("its stored state is unreadable: %w", err)
	}
	if r.Version != recordVersion {
		return record{}, fmt.Errorf("its stored state has version %d, and this release reads %d", r.Version, recordVersion)
	}
	return r, nil
}

func (r record) note() string {
	r.Version = recordVersion
	text, _ := json.Marshal(r) // fails only for a year beyond 9999
	return string(text)
}

func (r record) withClaim(c claim) record {
	r.Claim = &c
	return r
}

// ended closes the claim.
func (r record) ended(now time.Time, token int64, failure string) record {
	result := Result{Instant: r.Claim.Instant, Started: r.Claim.Started, Ended: now, Attempts: r.Claim.Attempts, Token: token, Error: failure}
	return record{Version: recordVersion, Done: result.Instant, History: append([]Result{result}, r.History[:min(len(r.History), historyLength-1)]...)}
}
