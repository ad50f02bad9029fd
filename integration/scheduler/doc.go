// Package scheduler holds the acceptance test of jobs and leases: real processes
// with skewed clocks, restarted, killed and frozen, on each real store.
package scheduler
