package telemetry_test

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/telemetry"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// start reports to a collector under the variables, each written NAME=value without OTEL_.
func start(t *testing.T, variables string) (*telemetry.Telemetry, *Shop, error) {
	collector := NewShop(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
	reporter, err := telemetry.New(t.Context(), slog.New(slog.DiscardHandler), os.LookupEnv)
	return reporter, collector, err
}

const actions = 200

// export returns all that the collector gets for some actions, each with one verdict and one try.
func export(t *testing.T, variables string) (sent string) {
	reporter, collector, err := start(t, variables)
	Must(t, err)
	for range actions {
		id := store.NewID(time.Now())
		reporter.Judged(telemetry.Verdict{TraceID: id, Started: time.Now()})
		reporter.Tried(telemetry.Try{TraceID: id, Started: time.Now()})
	}
	reporter.Close()
	for _, call := range collector.Calls("/v1/traces") {
		sent += call.Body
	}
	return sent
}

func TestWhichTracesAreSent(t *testing.T) {
	for variables, want := range map[string][2]int{
		"":                                     {actions, actions},
		"SDK_DISABLED=false":                   {actions, actions},
		"TRACES_EXPORTER=otlp":                 {actions, actions},
		"TRACES_SAMPLER=parentbased_always_on": {actions, actions},
		"TRACES_SAMPLER=xray":                  {actions, actions},
		"EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf": {actions, actions},
		"SDK_DISABLED=TRUE EXPORTER_OTLP_PROTOCOL=grpc":                           {},
		"TRACES_EXPORTER=none":                                           {},
		"TRACES_SAMPLER=always_off":                                      {},
		"TRACES_SAMPLER=parentbased_always_off":                          {},
		"TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0":   {},
		"TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0.5": {actions / 4, actions * 3 / 4},
	} {
		t.Run(variables, func(t *testing.T) {
			sent := export(t, variables)
			roots, tries := strings.Count(sent, "propose"), strings.Count(sent, "execute")
			if roots != tries || roots < want[0] || roots > want[1] {
				t.Errorf("%d roots and %d tries were sent, want %d to %d of each", roots, tries, want[0], want[1])
			}
		})
	}
}

func TestAStrayCommaCostsNoAttribute(t *testing.T) {
	Contains(t, export(t, "RESOURCE_ATTRIBUTES=team=payments,,region=north,"), "payments", "north", "service.name")
}

func TestTracesGoAsJSONWhenAsked(t *testing.T) {
	Contains(t, export(t, "EXPORTER_OTLP_PROTOCOL=http/json"), `"resourceSpans"`)
}

func TestAWayOfSendingThatIsNotSpokenIsRefused(t *testing.T) {
	for _, variable := range []string{"EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_TRACES_PROTOCOL=thrift", "TRACES_EXPORTER=zipkin"} {
		t.Run(variable, func(t *testing.T) {
			name, value, _ := strings.Cut(variable, "=")
			if _, _, err := start(t, variable); err == nil || !strings.Contains(err.Error(), name+` is "`+value) {
				t.Errorf("got %v", err)
			}
		})
	}
}
