package main

import (
	"testing"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/consumer"
)

func TestTheFileFitsTheProgram(t *testing.T) {
	t.Setenv("KAFKA_ADDRS", "localhost:9092")
	settings, err := config.Load("lastcall.yaml", program)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := consumer.New(settings.Broker, settings.Consumer); err != nil {
		t.Error(err)
	}
}
