-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_events (
    id         blob PRIMARY KEY,
    writer     integer NOT NULL,
    expires_at integer NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lastcall_events_expires_at ON lastcall_events (expires_at);
