-- +goose Up
CREATE TABLE IF NOT EXISTS lastcall_outbox (
    id         bigint NOT NULL AUTO_INCREMENT,
    service    varbinary(255) NOT NULL,
    lane       bigint NOT NULL,
    created_at bigint NOT NULL,
    message    longblob NOT NULL,
    PRIMARY KEY (service, id),
    INDEX (id)
) ENGINE = InnoDB;
