-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_leases (
    name       varbinary(255) PRIMARY KEY,
    holder     varbinary(64) NOT NULL,
    token      bigint NOT NULL,
    expires_at bigint NOT NULL,
    note       mediumblob NOT NULL,
    INDEX (token)
) ENGINE = InnoDB;
CREATE TABLE IF NOT EXISTS lastcall_fences (
    name  varbinary(255) PRIMARY KEY,
    token bigint NOT NULL,
    INDEX (token)
) ENGINE = InnoDB;
