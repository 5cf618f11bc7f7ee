// Package mcpserver is the agents' door over the Model Context Protocol.
//
// The SDK negotiates and frames. Tools and their results are written here, as bytes, because the SDK's types drop
// unknown fields and round large integers.
package mcpserver

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/propose/gate"
)

// DefaultWait is well under the minute after which most clients give up.
const DefaultWait = 25 * time.Second

// sdkCopies is how many times over the SDK keeps a message until it has been answered.
const sdkCopies = 8

const instructions = "These tools act through Countersign, which checks every call. A call may be denied, or held until a person " +
	"answers. A held call runs by itself once it is approved: do not send it again, and get its outcome from " + waitTool + ". " +
	"If a result has " + noteKey + " at its top level, read that first: it says what a person changed or said."

// Config is what a door is made with.
type Config struct {
	Gate      *gate.Gate
	PublicURL *url.URL
	Version   string
	// Wait is how long one call waits for an outcome, unless it asks for less.
	Wait time.Duration
	Log  *slog.Logger
}

type door struct {
	Config
	protocol http.Handler
	visits   visits
}

// New returns the handler of /mcp. It keeps no sessions, so any node can answer any request.
func New(config Config) http.Handler {
	d := &door{Config: config}
	capabilities := &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}
	capabilities.AddExtension(tasksExtension, nil)
	server := sdk.NewServer(&sdk.Implementation{Name: "countersign", Version: config.Version}, &sdk.ServerOptions{
		Instructions: instructions, Capabilities: capabilities,
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = cacheScope },
	})
	server.AddReceivingMiddleware(d.route)
	d.addTaskMethods(server)
	d.protocol = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		// The SDK's check of Host would refuse a proxy on this machine. Origin is checked instead.
		Stateless: true, JSONResponse: true, DisableLocalhostProtection: true,
	})
	return d
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := d.serve(w, r); err != nil {
		httpapi.Refuse(r.Context(), d.Log, err).Write(w)
	}
}

func (d *door) serve(w http.ResponseWriter, r *http.Request) error {
	if err := d.checkOrigin(r.Header.Get("Origin")); err != nil {
		return err
	}
	agent, err := d.Gate.Authenticate(r.Context(), httpapi.Bearer(r.Header.Get("Authorization")))
	if err != nil {
		return err
	}
	if err := httpapi.Admit(r.Context(), capacity.MCP, agent); err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return fault.New(fault.WrongMethod, "/mcp keeps no sessions and opens no streams: POST each message")
	}
	wait, err := d.waitOf(r)
	if err != nil {
		return err
	}
	body, err := capacity.ReadBody(w, r, action.MaxProposalBytes)
	if err != nil {
		return err
	}
	m, invalid := parseMessage(body)
	if invalid != nil {
		m.refuse(w, invalid)
		return nil
	}
	if body, err = m.takeArguments(body); err != nil {
		return err
	}
	capacity.Pin(r.Context(), sdkCopies*len(body))
	m.nameHeader = r.Header.Get("Mcp-Name")
	if id := m.cancels(); id != nil {
		d.visits.cancel(agent, id)
	}
	v, leave := d.visits.begin(r.Context(), agent, m)
	defer leave()
	v.answerBy = time.Now().Add(wait)
	r = r.WithContext(context.WithValue(r.Context(), visitKey{}, v))
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	d.protocol.ServeHTTP(w, r)
	return nil
}

// checkOrigin compares with the public URL and not with Host, which a page that rebinds its own name controls.
func (d *door) checkOrigin(origin string) error {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[d.PublicURL.Scheme]
	ours := d.PublicURL.Scheme + "://" + strings.TrimSuffix(d.PublicURL.Host, usualPort)
	if origin != "" && !strings.EqualFold(origin, ours) {
		return fault.New(fault.Forbidden, "a web page may call /mcp only from the origin of --public-url: call it from a program")
	}
	return nil
}

// route takes the methods about tools from the SDK, whose own list is the same for every caller.
func (d *door) route(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		switch request := request.(type) {
		case *sdk.ListToolsRequest:
			return d.listTools(visitOf(ctx), request.Params)
		case *sdk.CallToolRequest:
			return d.callTool(visitOf(ctx), request.Params)
		}
		// The SDK would answer these with empty lists, though it does not declare them.
		if strings.HasPrefix(method, "prompts/") || strings.HasPrefix(method, "resources/") {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Countersign serves only tools: use tools/list"}
		}
		return next(ctx, method, request)
	}
}
