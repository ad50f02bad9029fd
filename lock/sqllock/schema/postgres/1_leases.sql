-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_leases (
    name       text COLLATE "C" PRIMARY KEY,
    holder     text NOT NULL,
    token      bigint NOT NULL,
    expires_at bigint NOT NULL,
    note       text NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_leases_token ON lastcall_leases (token);
CREATE TABLE IF NOT EXISTS lastcall_fences (
    name  text COLLATE "C" PRIMARY KEY,
    token bigint NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_fences_token ON lastcall_fences (token);
