-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_events (
    id         bytea PRIMARY KEY,
    writer     bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_events_expires_at ON lastcall_events (expires_at);
