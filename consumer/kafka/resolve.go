package kafka

import (
	"cmp"
	"errors"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/mistake"
)

// Kind returns "kafka", the broker's key in a configuration file.
func (Broker) Kind() string { return "kafka" }

// Resolve returns the broker with its defaults, and all the mistakes in its settings. It does not connect.
func (b Broker) Resolve() (consumer.Broker, error) {
	b.Rebalance = cmp.Or(b.Rebalance, Cooperative)

	// Each field is checked alone, so that a mistake is known to be its own.
	var wrong mistake.List
	wrong.Blame("Addrs", errors.Join(Broker{Addrs: b.Addrs}.mistakes()...))
	wrong.Blame("Rebalance", errors.Join(Broker{Addrs: []string{"valid:1"}, Rebalance: b.Rebalance}.mistakes()...))
	if b.SASL != nil {
		wrong.Blame("SASL.Mechanism", SASL{b.SASL.Mechanism, "valid", "valid"}.apply(sarama.NewConfig()))
		wrong.Blame("SASL", SASL{Plain, b.SASL.User, b.SASL.Password}.apply(sarama.NewConfig()))
	}
	if err := wrong.Err(); err != nil {
		return b, err
	}
	_, err := b.config()
	return b, err
}
