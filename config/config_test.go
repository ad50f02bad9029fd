package config

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/IBM/sarama"

	"github.com/lastcall/lastcall/consumer"
	"github.com/lastcall/lastcall/consumer/kafka"
	"github.com/lastcall/lastcall/consumer/rocketmq"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/scheduler"
)

var brokers = []Broker{kafka.Broker{}, rocketmq.Broker{}}

func inspect(text string) (Settings, error) {
	return (&loader{file: "f", program: Bindings{Brokers: brokers}, unbound: true}).settings([]byte(text))
}

func mustInspect(t *testing.T, text string) Settings {
	t.Helper()
	s, err := inspect(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// head takes lines 1 and 2.
const head = "kafka: {addrs: 'a:1'}\ngroup: g\n"

// topic puts the settings on line 5.
func topic(settings string) string { return head + "topics:\n  t:\n    " + settings + "\n" }

func TestTopicsOverrideDefaultsFieldByField(t *testing.T) {
	s := mustInspect(t, head+`
topics:
  plain:
  Orders.v1:
    ordering: partition
    rate: unlimited
    max_outage: 0s
    retry: {durable: false, attempts: 010}
    dead_letter_topic: dead
    buffer: {bytes: 2 MiB, messages: 10_000}
  batched: {batch: {linger: 1s}}
defaults:
  ordering: none
  rate: 2.5
  retry: {durable: true, backoff: 2s}
  batch: {size: 7}
`)
	retry := consumer.Retry{Durable: true, Backoff: 2 * time.Second}
	want := []consumer.Topic{
		{Name: "plain", Ordering: consumer.OrderNone, Rate: 2.5, Retry: retry},
		{
			Name: "Orders.v1", Ordering: consumer.OrderByPartition, MaxOutage: consumer.NoBreaker, DeadLetterTopic: "dead",
			Retry: consumer.Retry{Attempts: 10, Backoff: 2 * time.Second}, Buffer: consumer.Buffer{Bytes: 2 << 20, Messages: 10_000},
		},
		{Name: "batched", Ordering: consumer.OrderNone, Rate: 2.5, Retry: retry, Batch: consumer.Batch{Size: 7, Linger: time.Second}},
	}
	if !reflect.DeepEqual(s.Consumer.Topics, want) {
		t.Errorf("got  %+v\nwant %+v", s.Consumer.Topics, want)
	}
}

func TestZeroDelaysMeanNone(t *testing.T) {
	s := mustInspect(t, "lifecycle: {pre_stop: 0, withdraw: 0s}")
	if want := (lifecycle.Config{PreStop: lifecycle.NoPreStop, Withdraw: lifecycle.NoWithdraw}); s.Lifecycle != want {
		t.Errorf("got %+v", s.Lifecycle)
	}
}

func TestEachMistakeIsReportedOnceAtItsLine(t *testing.T) {
	t.Setenv("EMPTY", "")
	const job = "scheduler:\n  service: s\n  jobs:\n    j:\n      schedule: '@daily'\n      "
	for text, want := range map[string]string{
		"":                                       "f:1: the file has no settings",
		"- a":                                    "f:1: must have indented",
		"lifecycle:\n\tgrace: 1s":                "indented with a tab",
		"kafka:\n  addrs: [${A}]":                "inside brackets",
		"lifecycle:\n---\ngroup: g":              "f:2: a second document",
		"lifecycle:\n\u00a0\u00a0grace: 1s":      "f:2: a key has a no-break",
		"lifecycle:\n  grace:\u00a01m":           "has a no-break",
		"lifecyle:":                              "f:1: lifecyle: unknown key; did you mean lifecycle?",
		"lifecycle: {zzz: 1}":                    "the keys here are grace, pre_stop,",
		"lifecycle: {grace: 1m,\n Grace: 1m}":    "f:2: lifecycle.grace: is already given on line 1",
		"lifecycle: {grace: 45, drain: 30s}":     "lifecycle.grace: needs a unit",
		"lifecycle:\n  drain: 1m":                "f:1: lifecycle.grace: grace is 30s, but must be at least 1m15s",
		"lifecycle: {pre_stop: -1ns}":            "must not be negative",
		"lifecycle: {grace: &a 1m, drain: *a}":   "aliases are not supported",
		"lifecycle: {<<: {grace: 1m}}":           "a key must be a plain name",
		"group: g\ntopics: {t: }":                "the program links (kafka or rocketmq)",
		head + "topics: [t]":                     "f:3: topics: must have indented",
		head:                                     "f:1: topics: topics is empty",
		topic("") + "  t:":                       "f:6: topics.t: is already given on line 4",
		topic("") + "rocketmq:":                  "f:6: rocketmq: the file already has a broker",
		topic("concurrency: 0"):                  "f:5: topics.t.concurrency: cannot be 0",
		topic("concurrency: 1.5"):                "must be a whole number",
		topic("concurrency: [1]"):                "must be a single value",
		topic("concurrency:"):                    "has no value",
		topic("concurrency: 100001"):             "f:5: topics.t.concurrency: concurrency is 100001",
		topic("timeout: 0s"):                     "cannot be 0",
		topic("timeout: 1 30s"):                  "must be a duration",
		topic("rate: 0"):                         "must be a number above 0",
		topic("rate: nan"):                       "must be a number above 0",
		topic("buffer: {bytes: 64MB}"):           "such as 64MiB",
		topic("buffer: {bytes: 9000000000GiB}"):  "is too large",
		topic("ordering: Keys"):                  `f:5: topics.t.ordering: ordering is "keys"`,
		topic("dead_letter: x"):                  "did you mean dead_letter_topic?",
		topic("dead_letter_topic: t"):            "f:5: topics.t.dead_letter_topic: its dead_letter_topic leads back",
		topic("dead_letter_topic: !x y"):         "tags are not supported",
		topic("dead_letter_topic: ${UNSET_VAR}"): "the environment variable UNSET_VAR is not set",
		topic("dead_letter_topic: ${EMPTY}"):     "EMPTY is empty",
		topic("dead_letter_topic: ${A:-b}"):      "with no default",
		topic("dead_letter_topic: $A"):           "write a variable as ${NAME}",
		topic("retry: {durable: maybe}"):         "must be true or false",

		head + "topics: {a: , b: }\ndefaults:\n  retry: {durable: true}":    "f:5: defaults.retry.durable: retry.durable lets",
		head + "topics:\n  a.b:\n    retry: {backoff: 2m, max_backoff: 1m}": `f:5: topics."a.b".retry.backoff: retry.backoff is 2m0s; it must be positive and at most retry.max_backoff`,
		"kafka:\n  addrs: host":                                               `f:2: kafka.addrs: address "host" is not`,
		"kafka:\n  addrs: a:1\n  rebalance: x":                                "f:3: kafka.rebalance:",
		"kafka:\n  addrs: a:1\n  tls:":                                        "f:3: kafka.tls: has no value",
		"kafka:\n  addrs: a:1\n  tls: {ca_file: nowhere}":                     "f:3: kafka.tls.ca_file: cannot read",
		"kafka:\n  addrs: a:1\n  tls: {ca_file: config.go}":                   "has no PEM certificate",
		"kafka:\n  addrs: a:1\n  tls: {cert_file: config.go}":                 "needs both",
		"rocketmq:\n  name_servers: a:1\n  access_key: k":                     "f:1: rocketmq.secret_key: ACL needs both",
		"rocketmq:\n  name_servers: a:1\n  access_key: k\n  secret_key: text": "f:4: rocketmq.secret_key: is a secret",
		job + "zone: Mars":                                                    "f:6: scheduler.jobs.j.zone:",
		job + "max_catch_up: 5":                                               "f:6: scheduler.jobs.j.max_catch_up: max_catch_up needs missed",
		job + "attempts: 1\n  ttl: 1ms":                                       "f:7: scheduler.ttl: ttl is 1ms",
	} {
		_, err := inspect(text)
		if got, _ := errors.AsType[Mistakes](err); len(got) != 1 || !strings.Contains(got.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestFunctionsAndTheFileMustMatch(t *testing.T) {
	single := func(context.Context, *consumer.Message) error { return nil }
	batch := func(context.Context, []*consumer.Message) error { return nil }
	l := loader{file: "f", program: Bindings{
		Brokers:  brokers,
		Handlers: map[string]consumer.Handler{"orders": single, "single": single, "both": single},
		Batches:  map[string]consumer.BatchHandler{"batch": batch, "both": batch},
		Jobs:     map[string]scheduler.Func{"sweep": func(context.Context, scheduler.Run) error { return nil }},
	}}
	_, err := l.settings([]byte(head + `topics:
  Orders:
  single: {batch: {}}
  batch:
  both:
scheduler:
  service: s
  jobs:
    report: {schedule: "@daily"}`))
	const want = `f:3: topics.orders: the program has a handler for it, but the file does not list it
f:4: topics.Orders: the program has no handler for it; did you mean orders?
f:5: topics.single.batch: the program's handler takes one message at a time; remove batch
f:6: topics.batch: the program's handler takes batches; add "batch: {}"
f:7: topics.both: the program has both a handler and a batch handler for it
f:10: scheduler.jobs.sweep: the program has a function for it, but the file does not list it
f:11: scheduler.jobs.report: the program has no function for it`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v", err)
	}
}

func TestVariablesStayText(t *testing.T) {
	const password = " a: [b # ${ADDRS}\n"
	t.Setenv("PASSWORD", password)
	t.Setenv("ADDRS", "a:1, b:2\n")
	t.Setenv("STAGE", "null")
	t.Setenv("N", "12")
	s := mustInspect(t, `
kafka:
  addrs: ${ADDRS}
  sasl: {mechanism: scram-sha-512, user: "$${u}", password: "${PASSWORD}"}
group: ${STAGE}
topics: {t: {concurrency: "${N}"}}`)
	want := kafka.Broker{Addrs: []string{"a:1", "b:2"}, SASL: &kafka.SASL{Mechanism: kafka.SCRAMSHA512, User: "${u}", Password: password}}
	if !reflect.DeepEqual(s.Broker, want) || s.Consumer.Group != "null" || s.Consumer.Topics[0].Concurrency != 12 {
		t.Errorf("got %+v and %+v", s.Broker, s.Consumer)
	}
}

// The secret goes in every value of the manual's files in turn, as it would if the wrong variable were named.
func TestSecretsAreNeverShown(t *testing.T) {
	t.Setenv("SECRET", "hunter2 hunter2 hunter2")
	texts := []string{
		"lifecycle: {control_token: hunter2}", "lifecycle: {control_token:hunter2}", "lifecycle:\n  control_token:hunter2",
		"lifecycle: {control_token: *hunter2}", "lifecycle: {control_token: !hunter2 }", "lifecycle: {token: hunter2}",
	}
	for _, file := range manual(t) {
		for _, at := range regexp.MustCompile(`(?m)^ *\w+: (.+)$`).FindAllStringSubmatchIndex(file, -1) {
			texts = append(texts, file[:at[2]]+"${SECRET}"+file[at[3]:])
		}
	}
	for _, text := range texts {
		s, err := inspect(text)
		asJSON, _ := json.Marshal(s)
		if shown := fmt.Sprintf("%v %+v %#v %s", err, s, s, asJSON); strings.Contains(strings.ToLower(shown), "hunter2") {
			t.Errorf("%s\nshows %s", text, shown)
		}
	}
}

func TestTheFileAsPeopleSaveIt(t *testing.T) {
	const clean = head + "topics:\n  t:\n    ordering: none\n    retry: {max_backoff: 1m30s, durable: true}\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	want := mustInspect(t, clean).String()
	for _, text := range []string{
		"\ufeff" + clean, utf16, "---\n" + clean + "---\n",
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " \t\n"), strings.ReplaceAll(clean, ": ", "  :  "),
		strings.NewReplacer("kafka", "Kafka", "none", "' None '", "max_backoff", "maxBackoff", "1m30s", "1 M 30 S", "true", "Yes").Replace(clean),
	} {
		if s, err := inspect(text); err != nil || s.String() != want {
			t.Errorf("%q: %v\n%v", text, err, s)
		}
	}
}

func write(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTLSFilesAreBesideTheFileAndTheProgramsBrokerIsKept(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write(t, filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	write(t, filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	own := kafka.Broker{Configure: func(*sarama.Config) {}, SASL: &kafka.SASL{Mechanism: kafka.Plain, Password: "hunter2"}}
	s, err := Inspect(write(t, filepath.Join(dir, "f.yaml"), []byte(`kafka:
  addrs: a:1
  sasl: {user: u}
  tls: {ca_file: cert.pem, cert_file: cert.pem, key_file: key.pem, server_name: k}`)), own)
	if err != nil {
		t.Fatal(err)
	}
	b := s.Broker.(kafka.Broker)
	if b.TLS.RootCAs == nil || len(b.TLS.Certificates) != 1 || b.TLS.ServerName != "k" {
		t.Errorf("TLS is %+v", b.TLS)
	}
	if b.Configure == nil || b.SASL.Password != "hunter2" || own.SASL.User != "" || strings.Contains(s.String(), "hunter2") {
		t.Errorf("got %+v from %+v, shown as\n%v", b.SASL, own.SASL, s)
	}
}

func TestSizeLimit(t *testing.T) {
	_, err := Inspect(write(t, filepath.Join(t.TempDir(), "f.yaml"), []byte("lifecycle:\n"+strings.Repeat("#", maxBytes))))
	if err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("got %v", err)
	}
}

func manualPage(t testing.TB) string {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// manual returns the manual's files, and sets their variables.
func manual(t *testing.T) (files []string) {
	for _, block := range regexp.MustCompile("(?s)```yaml\r?\n(.*?)```").FindAllStringSubmatch(manualPage(t), -1) {
		files = append(files, block[1])
		for _, variable := range reference.FindAllStringSubmatch(block[1], -1) {
			t.Setenv(variable[1], "long-enough.invalid:1")
		}
	}
	if len(files) == 0 {
		t.Fatal("the manual has no YAML")
	}
	return files
}

func TestTheManualsFilesLoadAndPrintAsTheyLoad(t *testing.T) {
	for _, file := range manual(t) {
		printed := mustInspect(t, file).String()
		if again := mustInspect(t, printed).String(); again != printed {
			t.Errorf("%s\nloads as\n%s", printed, again)
		}
	}
}

// A new data field becomes a key unasked, so it must be documented, and be in secrets if it is one.
func TestTheManualHasEveryKey(t *testing.T) {
	page := manualPage(t)
	for _, section := range []any{
		kafka.Broker{}, kafka.SASL{}, tlsFiles{}, rocketmq.Broker{}, lifecycle.Config{}, scheduler.Config{}, scheduler.Job{},
		consumer.Topic{}, consumer.Retry{}, consumer.Batch{}, consumer.Buffer{},
	} {
		keys, _ := fieldsOf(reflect.ValueOf(section))
		for _, key := range keys {
			if !regexp.MustCompile("[`.]" + key + "[`.]").MatchString(page) {
				t.Errorf("docs/configuration.md lacks the key %s of %T", key, section)
			}
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Setenv("SECRET", "hunter2 hunter2 hunter2")
	f.Add(topic("retry: {attempts: 3, backoff: 1s}\n    batch: {}\n    buffer: {bytes: 1MiB}\n    rate: 1.5"))
	f.Add("rocketmq: {name_servers: ['a:1'], tags: [a, b], access_key: k, secret_key: '${SECRET}'}\nlifecycle: {grace: 1m}")
	f.Add("scheduler: {service: s, jobs: {\"j\\e\": {schedule: '${SECRET}', missed: all}, k: {schedule: '@daily'}}}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(fold(text), "file") || strings.Contains(text, "hunter") {
			t.Skip("it could name any file on this machine, or spell out the secret")
		}
		s, err := inspect(text)
		shown := fmt.Sprint(err)
		if err == nil {
			shown = s.String()
			if _, err := json.Marshal(s); err != nil {
				t.Errorf("%v in\n%s", err, shown)
			}
		}
		if strings.Contains(shown, "hunter2") || strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("shows %q", shown)
		}
	})
}
