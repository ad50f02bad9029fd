// Package rocketmq connects package consumer to Apache RocketMQ 5, through its
// name servers and brokers (not the gRPC proxy).
//
// rocketmq-client-go does the group's membership. The adapter pulls, owns the offsets,
// and holds the broker's lock on each queue from before it reads the offset
// until after the last commit. The file docs/rocketmq.md says what differs from Kafka.
package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/internal/drill"
	"github.com/lastcall/lastcall/internal/safetext"
)

// Broker describes a RocketMQ cluster. Only NameServers is required. Give it to
// consumer.New, or call [Broker.NewPublisher].
type Broker struct {
	// NameServers are host:port addresses. The host may be a name.
	NameServers []string
	// Namespace prefixes topics and groups on the broker. Handlers do not see it.
	Namespace string
	// AccessKey and SecretKey turn on ACL.
	AccessKey, SecretKey string
	// UnverifiedTLS encrypts connections but does not authenticate the server,
	// which the client cannot. All consumers of a process must agree on it.
	UnverifiedTLS bool

	// Tags keeps only the messages that have one of these tags. SQL keeps those
	// that match an SQL92 expression. Either applies to all the consumer's
	// topics, and must be the same in every member of the group.
	Tags []string
	SQL  string
	// Key returns a message's ordering key, or nil for none. Default: its
	// sharding key, or else its KEYS property as a whole.
	Key func(*consumer.Message) []byte
	// Broadcast gives every message to every instance. Nothing is stored, so
	// each start begins at the oldest message, or with StartAtNewest at the end.
	Broadcast bool
	// StartAtNewest skips what is in a queue that has no stored offset. Default: start at the oldest message.
	StartAtNewest bool
	// LockLease must equal the brokers' rocketmq.broker.rebalance.lockMaxLiveTime,
	// which is how long a killed member's queues wait. Default: 60 s, as theirs. At least 1 s.
	LockLease time.Duration
}

var validName = regexp.MustCompile(`^[%|a-zA-Z0-9_-]+$`)

func (b Broker) mistakes() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("rocketmq: "+format, args...))
		}
	}
	require(len(b.NameServers) > 0, "NameServers is empty")
	for _, addr := range b.NameServers {
		host, port, err := net.SplitHostPort(addr)
		require(err == nil && host != "" && port != "" && !strings.ContainsAny(addr, ";, @"), "name server %q is not one host:port", safetext.Address(addr))
	}
	require(b.Namespace == "" || validName.MatchString(b.Namespace), "Namespace %q may have only letters, digits, - and _", b.Namespace)
	require((b.AccessKey == "") == (b.SecretKey == ""), "ACL needs both an AccessKey and a SecretKey")
	require(len(b.Tags) == 0 || b.SQL == "", "set Tags or SQL, not both")
	for _, tag := range b.Tags {
		require(tag != "" && tag != "*" && tag == strings.TrimSpace(tag) && !strings.Contains(tag, "||"), "Tags has %q; list each tag on its own, without spaces around it", tag)
	}
	require(b.lockLease() >= time.Second, "LockLease is %v; it must be at least 1s", b.LockLease)
	return errors.Join(errs...)
}

// rehearsed returns b, but in a drill one that shares all the messages of the
// drill's broker among the replicas. Its credentials go to no other cluster than its own.
func (b Broker) rehearsed() (Broker, error) {
	d := drill.Current()
	if d == nil {
		return b, nil
	}
	standIn := Broker{NameServers: b.NameServers, Key: b.Key, LockLease: b.LockLease}
	same, err := d.Redirect(drill.RocketMQ, &standIn.NameServers)
	if same {
		standIn.AccessKey, standIn.SecretKey, standIn.UnverifiedTLS = b.AccessKey, b.SecretKey, b.UnverifiedTLS
	}
	return standIn, err
}

func (b Broker) lockLease() time.Duration { return cmp.Or(b.LockLease, time.Minute) }

func (b Broker) filter() (kind, expression string) {
	if b.SQL != "" {
		return "SQL92", b.SQL
	}
	return "TAG", cmp.Or(strings.Join(b.Tags, "||"), "*")
}

// qualify returns a topic's or a group's name on the broker.
func (b Broker) qualify(name string) string {
	for _, kind := range []string{retryPrefix, deadLetterPrefix} {
		if group, ok := strings.CutPrefix(name, kind); ok {
			return kind + b.qualify(group)
		}
	}
	if b.Namespace == "" {
		return name
	}
	return b.Namespace + "%" + name
}

const (
	retryPrefix      = "%RETRY%"
	deadLetterPrefix = "%DLQ%"
)

// The client keeps its TLS setting in one variable for the whole process.
var clientTLS struct {
	sync.Mutex
	used []bool
}

func agreeOnTLS(on bool) error {
	clientTLS.Lock()
	defer clientTLS.Unlock()
	if slices.Contains(clientTLS.used, !on) {
		return errors.New("UnverifiedTLS differs from an earlier consumer's, and the client has one setting for the whole process")
	}
	clientTLS.used = []bool{on}
	return nil
}
