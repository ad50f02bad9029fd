-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_outbox (
    id         integer PRIMARY KEY AUTOINCREMENT,
    service    text NOT NULL,
    lane       integer NOT NULL,
    created_at integer NOT NULL,
    message    text NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_outbox_service ON lastcall_outbox (service, id);
