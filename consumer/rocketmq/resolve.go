package rocketmq

import (
	"cmp"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/mistake"
)

// Kind returns "rocketmq", the broker's key in a configuration file.
func (Broker) Kind() string { return "rocketmq" }

// Resolve returns the broker with its defaults, and all the mistakes in its settings. It does not connect.
func (b Broker) Resolve() (consumer.Broker, error) {
	b.LockLease = b.lockLease()

	// Each field is checked alone, so that a mistake is known to be its own.
	var wrong mistake.List
	valid := []string{"valid:1"}
	wrong.Blame("NameServers", Broker{NameServers: b.NameServers}.mistakes())
	wrong.Blame("Namespace", Broker{NameServers: valid, Namespace: b.Namespace}.mistakes())
	wrong.Blame("Tags", Broker{NameServers: valid, Tags: b.Tags, SQL: b.SQL}.mistakes())
	wrong.Blame("LockLease", Broker{NameServers: valid, LockLease: b.LockLease}.mistakes())
	missing := "SecretKey"
	if b.AccessKey == "" {
		missing = "AccessKey"
	}
	wrong.Blame(missing, Broker{NameServers: valid, AccessKey: b.AccessKey, SecretKey: b.SecretKey}.mistakes())
	return b, cmp.Or(wrong.Err(), b.mistakes())
}
