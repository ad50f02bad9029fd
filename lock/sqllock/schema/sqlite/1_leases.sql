-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_leases (
    name       text PRIMARY KEY,
    holder     text NOT NULL,
    token      integer NOT NULL,
    expires_at integer NOT NULL,
    note       text NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_leases_token ON lastcall_leases (token);
CREATE TABLE IF NOT EXISTS lastcall_fences (
    name  text PRIMARY KEY,
    token integer NOT NULL
);
CREATE INDEX IF NOT EXISTS lastcall_fences_token ON lastcall_fences (token);
