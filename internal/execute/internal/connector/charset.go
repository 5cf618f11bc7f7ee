package connector

import (
	"mime"
	"net/http"
	"regexp"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
)

var textTypes = regexp.MustCompile(`(?i)^(text/|[^;]*(json|[/+]xml|urlencoded))`)

func isText(header http.Header) bool { return textTypes.MatchString(header.Get("Content-Type")) }

// toUTF8 decodes a body from the charset that its header names, if that is a known one, and drops a byte order mark.
func toUTF8(body []byte, header http.Header) []byte {
	_, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	// Some servers put their default charset on everything: on images, and on JSON, which is UTF-8 whatever they say.
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil && charset != unicode.UTF8 && charset != encoding.Replacement &&
		isText(header) && !jsontext.Value(body).IsValid(jsontext.AllowDuplicateNames(true)) {
		decoder := encoding.Decoder{Transformer: unicode.BOMOverride(charset.NewDecoder())}
		if decoded, err := decoder.Bytes(body); err == nil {
			body = decoded
		}
	}
	// Binary data can start like UTF-16.
	if !isText(header) && !utf8.Valid(body) {
		return body
	}
	return plaintext.Bytes(body)
}
