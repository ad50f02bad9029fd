package telemetry

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// receiver is an OTLP/HTTP server. An export request has the same encoding as TracesData or MetricsData.
type receiver struct {
	*httptest.Server
	mu      sync.Mutex
	spans   []*tracepb.Span
	metrics map[string]*metricspb.Metric // the latest of each
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{metrics: map[string]*metricspb.Metric{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var traces tracepb.TracesData
		var metrics metricspb.MetricsData
		body, err := io.ReadAll(request.Body)
		if err == nil {
			err = proto.Unmarshal(body, map[string]proto.Message{"/v1/traces": &traces, "/v1/metrics": &metrics}[request.URL.Path])
		}
		if err != nil {
			t.Error(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, resource := range traces.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				r.spans = append(r.spans, scope.Spans...)
			}
		}
		for _, resource := range metrics.ResourceMetrics {
			for _, scope := range resource.ScopeMetrics {
				for _, m := range scope.Metrics {
					r.metrics[m.Name] = m
				}
			}
		}
	}))
	t.Cleanup(r.Close)
	return r
}

// trace returns the sorted names of the spans in the trace whose root has that name, and requires that each has its parent there.
func (r *receiver) trace(t *testing.T, root string) (names []string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.spans, func(s *tracepb.Span) bool { return s.Name == root })
	if i < 0 {
		t.Fatalf("no span is named %q", root)
	}
	spans := slices.DeleteFunc(slices.Clone(r.spans), func(s *tracepb.Span) bool { return !bytes.Equal(s.TraceId, r.spans[i].TraceId) })
	for _, s := range spans {
		names = append(names, s.Name)
		if s.Name != root && !slices.ContainsFunc(spans, func(parent *tracepb.Span) bool { return bytes.Equal(parent.SpanId, s.ParentSpanId) }) {
			t.Errorf("the parent of %q is missing", s.Name)
		}
	}
	slices.Sort(names)
	return names
}

// total adds up the points of a counter or gauge that have all those attribute values.
func (r *receiver) total(name string, values ...string) (total float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.metrics[name]
	for _, p := range slices.Concat(m.GetSum().GetDataPoints(), m.GetGauge().GetDataPoints()) {
		lacks := func(value string) bool {
			return !slices.ContainsFunc(p.Attributes, func(a *commonpb.KeyValue) bool { return a.Value.GetStringValue() == value })
		}
		if !slices.ContainsFunc(values, lacks) {
			total += float64(p.GetAsInt()) + p.GetAsDouble()
		}
	}
	return total
}
