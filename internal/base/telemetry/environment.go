package telemetry

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// environment reads the OTEL_* variables that the Go SDK leaves to its caller.
type environment func(name string) (string, bool)

func (env environment) text(name string) string {
	value, _ := env(name)
	return strings.TrimSpace(value)
}

// word reads one of a set of names, whose case does not matter.
func (env environment) word(name string) string { return strings.ToLower(env.text(name)) }

// exporterOptions says where and how traces are sent. It returns none if they are not.
func (env environment) exporterOptions() ([]otlptracehttp.Option, error) {
	endpoint := env.text("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := env.text("OTEL_EXPORTER_OTLP_ENDPOINT"); endpoint == "" && base != "" {
		endpoint = strings.TrimRight(base, "/") + "/v1/traces"
	}
	exporter := cmp.Or(env.word("OTEL_TRACES_EXPORTER"), "otlp")
	if endpoint == "" || exporter == "none" || env.word("OTEL_SDK_DISABLED") == "true" {
		return nil, nil
	}
	if exporter != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and traces go out only over OTLP: set it to otlp or none", exporter)
	}
	// The exporter would ignore a bad URL, and send to its default address.
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the OTLP endpoint %q is not a URL: write one such as http://127.0.0.1:4318", endpoint)
	}
	variable := "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
	if env.word(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_PROTOCOL"
	}
	encoding := otlptracehttp.EncodingProtobuf
	switch protocol := env.word(variable); protocol {
	case "", "http/protobuf":
	case "http/json":
		encoding = otlptracehttp.EncodingJSON
	default:
		return nil, fmt.Errorf("%s is %q, and traces go out only over HTTP: set it to http/protobuf or http/json, "+
			"with the collector's HTTP port (usually 4318), or set OTEL_TRACES_EXPORTER=none", variable, protocol)
	}
	return []otlptracehttp.Option{otlptracehttp.WithEndpointURL(endpoint), otlptracehttp.WithEncoding(encoding)}, nil
}

// sampler returns the default along with any error. Nothing stores whether a root span was sampled, so a parent-based
// sampler is replaced by its root's: that goes by the trace's id, and so decides the same for every span on every node.
func (env environment) sampler() (sdk.Sampler, error) {
	name := env.word("OTEL_TRACES_SAMPLER")
	switch strings.TrimPrefix(name, "parentbased_") {
	case "", "always_on":
		return sdk.AlwaysSample(), nil
	case "always_off":
		return sdk.NeverSample(), nil
	case "traceidratio":
		text := cmp.Or(env.text("OTEL_TRACES_SAMPLER_ARG"), "1")
		if ratio, err := strconv.ParseFloat(text, 64); err == nil && ratio >= 0 && ratio <= 1 {
			return sdk.TraceIDRatioBased(ratio), nil
		}
		return sdk.AlwaysSample(), fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q: set it to a number from 0 to 1", text)
	default:
		return sdk.AlwaysSample(), fmt.Errorf("OTEL_TRACES_SAMPLER is %q: use always_on, always_off or traceidratio, with or without parentbased_", name)
	}
}
