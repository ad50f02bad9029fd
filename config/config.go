// Package config reads a worker's settings from one YAML file into the other
// packages' own Config structs. Code binds handlers and jobs by name, and
// secrets come from the environment. The file docs/configuration.md lists every key.
package config

import (
	"context"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/scheduler"
)

// Bindings is what the program brings to its file. Each topic and job of the
// file must have its function here, and the reverse.
type Bindings struct {
	// Brokers are those that the file may choose from, such as kafka.Broker{}.
	// The file's settings are laid over a copy, so fields such as Configure can be set here.
	Brokers []Broker
	// Handlers are by topic.
	Handlers map[string]consumer.Handler
	// Batches are for the topics that have a batch key.
	Batches map[string]consumer.BatchHandler
	// Jobs are by name.
	Jobs map[string]scheduler.Func
}

// Broker is a struct value, such as kafka.Broker{}, whose exported fields a file can set.
type Broker interface {
	consumer.Broker
	// NewPublisher connects a publisher, for handlers or an outbox.
	NewPublisher(ctx context.Context) (consumer.PublishCloser, error)
	// Kind is its key in the file.
	Kind() string
	// Resolve returns it with its defaults, and all its mistakes. It does not connect.
	Resolve() (consumer.Broker, error)
}

// Settings holds the arguments for consumer.New, scheduler.New and lifecycle.New.
// A field that the file leaves out is zero, so that its package applies the default.
//
// Printed or marshalled as a whole, it shows the effective settings as they were
// loaded, without secrets. Its fields hold the secrets themselves.
type Settings struct {
	// Broker is nil if the file has none, as a service with only jobs may.
	Broker    Broker
	Consumer  consumer.Config
	Scheduler scheduler.Config
	Lifecycle lifecycle.Config

	effective *yaml.Node
}

// Load reads the file at path, of at most 256 KiB, and binds it to the program.
// It connects to nothing. Unless the file is unreadable, an error is of type [Mistakes].
func Load(path string, program Bindings) (Settings, error) {
	return (&loader{file: path, program: program}).load()
}

// Inspect is [Load] for tools that lack the program. The result has no handlers or job functions.
func Inspect(path string, brokers ...Broker) (Settings, error) {
	return (&loader{file: path, program: Bindings{Brokers: brokers}, unbound: true}).load()
}

const maxBytes = 256 << 10

// loader holds the state of one reading.
type loader struct {
	file    string
	program Bindings
	unbound bool

	places   map[string]*place // by path
	tlsFiles tlsFiles
	mistakes Mistakes
}

func (l *loader) load() (Settings, error) {
	file, err := os.Open(l.file)
	if err != nil {
		return Settings{}, fmt.Errorf("config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return Settings{}, fmt.Errorf("config: %w", err)
	}
	if len(text) > maxBytes {
		return Settings{}, fmt.Errorf("config: %s is larger than the limit of %d KiB", l.file, maxBytes>>10)
	}
	return l.settings(text)
}

func (l *loader) settings(text []byte) (Settings, error) {
	l.places = map[string]*place{}
	var s Settings
	if root := l.parse(text); root != nil {
		s = l.document(root)
		l.bind(&s)
		s.effective = l.describe(l.resolve(s))
	}
	if len(l.mistakes) > 0 {
		return Settings{}, l.mistakes.inOrder()
	}
	return s, nil
}
