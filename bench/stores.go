package main

import (
	"context"
	"io"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/lastcall/lastcall/integration/servers"
	"github.com/lastcall/lastcall/lock"
	"github.com/lastcall/lastcall/lock/redislock"
	"github.com/lastcall/lastcall/lock/sqllock"
)

var (
	redisServer    = lazy(servers.StartRedis)
	postgresServer = lazy(servers.StartPostgres)
	mariaDBServer  = lazy(servers.StartMariaDB)
)

const (
	redisSettings = "go-redis with its defaults; the server has no persistence."
	sqlSettings   = "a pool of 16 connections; the server has its defaults, so commits are durable."
	sqlPoolSize   = 16
)

// openFunc opens a lock store on connections of its own, as a replica would.
type openFunc func(context.Context, *env) (lock.Store, io.Closer, error)

// newRedisClient gives every contender the same client settings.
func newRedisClient(ctx context.Context, e *env) (*redis.Client, error) {
	server, err := redisServer(ctx, e)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(&redis.Options{Addr: server.Addr}), nil
}

func openRedis(ctx context.Context, e *env) (lock.Store, io.Closer, error) {
	client, err := newRedisClient(ctx, e)
	if err != nil {
		return nil, nil, err
	}
	return redislock.New(client), client, nil
}

func openSQL(start func(context.Context, *env) (*servers.SQL, error)) openFunc {
	return func(ctx context.Context, e *env) (lock.Store, io.Closer, error) {
		server, err := start(ctx, e)
		if err != nil {
			return nil, nil, err
		}
		db, err := sqlx.Open(server.Driver, server.DSN)
		if err != nil {
			return nil, nil, err
		}
		return storeOn(ctx, db)
	}
}

// storeOn takes over db.
func storeOn(ctx context.Context, db *sqlx.DB) (lock.Store, io.Closer, error) {
	db.SetMaxOpenConns(sqlPoolSize)
	db.SetMaxIdleConns(sqlPoolSize)
	store, err := sqllock.Open(ctx, db)
	if err != nil {
		db.Close()
		return nil, nil, err
	}
	return store, db, nil
}
