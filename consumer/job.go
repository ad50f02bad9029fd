package consumer

// job is a message on its way through a claim.
type job struct {
	message Message
	size    int
	// lane is the same for messages that must run in order, and zero for one that need not.
	lane uint64
	// attempts counts the failures that spent an attempt; failures counts them all.
	attempts, failures int
	// alone keeps it out of batches, so that a failure is surely its own.
	alone bool
	// lastTry is set once a drain has given it a free try.
	lastTry bool
	// countedIn is the breaker's streak, from 1, in which its failure was last counted.
	countedIn int
	// note marks a record of a retry topic that is for no handler, and dueMillis is when another may run.
	note      bool
	dueMillis int64

	next   *job // in the queue that holds it
	behind *job // the next message of its lane
}

// nextAttempt fills m, which the handler may keep.
func (j *job) nextAttempt(m *Message) *Message {
	*m = j.message
	m.Attempt = j.attempts + 1
	return m
}

// queue is a first-in, first-out list of jobs.
type queue struct{ head, tail *job }

func (q *queue) empty() bool { return q.head == nil }

func (q *queue) push(j *job) { q.append(queue{j, j}) }

func (q *queue) pushFront(j *job) {
	if j.next, q.head = q.head, j; j.next == nil {
		q.tail = j
	}
}

func (q *queue) append(more queue) {
	switch {
	case more.empty():
	case q.empty():
		*q = more
	default:
		q.tail.next, q.tail = more.head, more.tail
	}
}

func (q *queue) popOrNew() *job {
	if q.empty() {
		return new(job)
	}
	return q.pop()
}

func (q *queue) pop() *job {
	j := q.head
	q.head, j.next = j.next, nil
	if q.empty() {
		q.tail = nil
	}
	return j
}
