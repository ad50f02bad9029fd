-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_events (
    id         varbinary(73) PRIMARY KEY,
    writer     bigint NOT NULL,
    expires_at bigint NOT NULL,
    INDEX (expires_at)
) ENGINE = InnoDB;
