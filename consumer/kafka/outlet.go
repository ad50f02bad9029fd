package kafka

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

// requestBytes ends a produce request, far below what a broker accepts.
const requestBytes = 8 << 20

// outlet carries batches to one broker. Those that come during a request share the next.
type outlet struct {
	publisher *publisher
	addr      string
	parcels   chan parcel
}

type parcel struct {
	id     partitionID
	batch  *sarama.RecordBatch
	size   int
	result chan error
}

func (p *publisher) outlet(addr string) *outlet {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.outlets[addr]
	if o == nil {
		o = &outlet{publisher: p, addr: addr, parcels: make(chan parcel)}
		p.outlets[addr] = o
		p.tasks.Go(o.run)
	}
	return o
}

// send tries once to write a batch.
func (o *outlet) send(id partitionID, batch *sarama.RecordBatch, size int) error {
	result := make(chan error, 1)
	select {
	case o.parcels <- parcel{id, batch, size, result}:
		return <-result
	case <-o.publisher.ctx.Done():
		return context.Cause(o.publisher.ctx)
	}
}

func (o *outlet) run() {
	p := o.publisher
	timeout := p.config.Producer.Timeout // the broker's wait for its replicas
	link := newLink(p.config, timeout+5*time.Second)
	defer link.close()
	for parcels := o.collect(); parcels != nil; parcels = o.collect() {
		request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: int32(timeout.Milliseconds())}
		for _, parcel := range parcels {
			request.AddBatch(parcel.id.topic, parcel.id.partition, parcel.batch)
		}
		response, err := call(p.ctx, link, o.addr, (*sarama.Broker).Produce, request)
		if err != nil {
			p.cluster.demote(o.addr)
		}
		for _, parcel := range parcels {
			if err != nil {
				parcel.result <- err
			} else {
				parcel.result <- produceVerdict(response.GetBlock(parcel.id.topic, parcel.id.partition))
			}
		}
	}
}

// collect waits for one parcel, and adds those that are ready. It returns nil at Close.
func (o *outlet) collect() (parcels []parcel) {
	select {
	case first := <-o.parcels:
		parcels = append(parcels, first)
	case <-o.publisher.ctx.Done():
		return nil
	}
	for size := parcels[0].size; size < requestBytes; {
		select {
		case next := <-o.parcels:
			parcels, size = append(parcels, next), size+next.size
		default:
			return parcels
		}
	}
	return parcels
}

func produceVerdict(block *sarama.ProduceResponseBlock) error {
	switch {
	case block == nil:
		return sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrDuplicateSequenceNumber: // an earlier try was written
		return nil
	}
	return verdict(block.Err)
}
