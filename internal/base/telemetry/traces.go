package telemetry

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// rootSpan is the parent of an action's other spans.
const rootSpan = "propose"

// tracer makes an action's trace_id the id of its trace, and derives the root span's id from it. So the spans of any
// node, on any day, join up with nothing stored.
type tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

func newTracer(ctx context.Context, log *slog.Logger, env environment) (*tracer, error) {
	options, err := env.exporterOptions()
	if options == nil {
		return nil, err
	}
	exporter, err := otlptracehttp.New(ctx, options...)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "countersign")), resource.WithFromEnv())
	if errors.Is(err, resource.ErrPartialResource) {
		log.Warn("an entry of OTEL_RESOURCE_ATTRIBUTES is not key=value, and is left out")
	} else if err != nil {
		return nil, err
	}
	sampler, err := env.sampler()
	if err != nil {
		log.Warn("every trace is sent", "error", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service), sdk.WithIDGenerator(ids{}), sdk.WithSampler(sampler))
	return &tracer{provider, provider.Tracer("countersign")}, nil
}

// span records a span that ends now.
func (t *tracer) span(traceID, name string, started time.Time, failed bool, attrs ...attribute.KeyValue) {
	id, err := trace.TraceIDFromHex(traceID)
	if err != nil {
		return
	}
	ctx := context.WithValue(context.Background(), ids{}, id)
	if name != rootSpan {
		ctx = trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: id, SpanID: rootOf(id), TraceFlags: trace.FlagsSampled,
		}))
	}
	_, span := t.tracer.Start(ctx, name, trace.WithTimestamp(started), trace.WithAttributes(attrs...))
	if failed {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

func rootOf(id trace.TraceID) trace.SpanID { return trace.SpanID(id[8:]) }

// ids hands the SDK the ids of a root span. It is also their key in the context.
type ids struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id, _ := ctx.Value(ids{}).(trace.TraceID)
	return id, rootOf(id)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:])
	return id
}
