package main

import (
	"errors"
	"fmt"

	"github.com/lastcall/lastcall/config"
	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
)

// brokerFlags name the cluster that a command works on.
type brokerFlags struct {
	Kafka    []string `xor:"broker" placeholder:"HOST:PORT" help:"Kafka brokers (plaintext, no authentication)."`
	RocketMQ []string `name:"rocketmq" xor:"broker" placeholder:"HOST:PORT" help:"RocketMQ name servers (plaintext, no ACL)."`
	Config   string   `xor:"broker" placeholder:"FILE" help:"A worker's configuration file, for its broker, credentials, group and topics."`
}

// open returns the broker, and with --config the file's resolved consumer settings, without handlers.
func (f brokerFlags) open() (consumer.Broker, consumer.Config, error) {
	switch {
	case len(f.Kafka) > 0:
		return kafka.Broker{Addrs: f.Kafka}, consumer.Config{}, nil
	case len(f.RocketMQ) > 0:
		return rocketmq.Broker{NameServers: f.RocketMQ}, consumer.Config{}, nil
	case f.Config != "":
		return openConfigured(f.Config)
	}
	return nil, consumer.Config{}, errors.New("name a broker with --kafka, --rocketmq or --config")
}

func inspect(file string) (config.Settings, error) {
	return config.Inspect(file, kafka.Broker{}, rocketmq.Broker{})
}

func openConfigured(file string) (consumer.Broker, consumer.Config, error) {
	settings, err := inspect(file)
	if err != nil {
		return nil, consumer.Config{}, err
	}
	if settings.Broker == nil {
		return nil, consumer.Config{}, fmt.Errorf("%s has no kafka or rocketmq section", file)
	}
	resolved, _ := settings.Consumer.Resolve() // only the handlers are missing
	return settings.Broker, resolved, nil
}
