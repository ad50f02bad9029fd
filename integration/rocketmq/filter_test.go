package rocketmq_test

import (
	"testing"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/rocketmq"
)

func TestFilterAppliesToEveryTopicAndItsRetriesAndTheCommitPassesTheRest(t *testing.T) {
	t.Parallel()
	for name, filter := range map[string]rocketmq.Broker{"tags": {Tags: []string{"Aa", "paid"}}, "SQL": {SQL: "amount > 10"}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, cluster)
			f.broker.Tags, f.broker.SQL = filter.Tags, filter.SQL
			var seen journal
			var topics []consumer.Topic
			for range 2 {
				topic := f.topic(1)
				event := func(tag, amount string) consumer.Message {
					return text(topic, tag, rocketmq.HeaderTag, tag, "amount", amount)
				}
				// The broker compares tags by a hash, which is the same for Aa and BB.
				f.publish(event("created", "1"), event("Aa", "11"), event("BB", "2"), event("paid", "12"), text(topic, "bare"), event("BB", "3"))
				topics = append(topics, consumer.Topic{Name: topic, Handler: seen.then(failOnce)})
			}
			f.start(topics...)
			f.eventually("the commits", func() bool { return f.committed(topics[0].Name) == 6 && f.committed(topics[1].Name) == 6 })
			f.expect(&seen, "Aa", "Aa", "Aa", "Aa", "paid", "paid", "paid", "paid")
		})
	}
}
