// Package service holds the acceptance test of the whole start and stop: real
// processes with HTTP, a consumer, a job and a database, which are replaced
// under load behind a proxy that learns of each withdrawal late.
package service
