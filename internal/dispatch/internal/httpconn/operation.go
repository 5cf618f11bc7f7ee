package httpconn

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// operation is METHOD /path/{param}, perhaps with a fixed query.
type operation struct {
	method, path, query string
}

func parseOperation(text string) (operation, error) {
	words := strings.Fields(text)
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	if len(words) != 2 || !slices.Contains(methods, words[0]) || words[1][0] != '/' || strings.Contains(text, "#") {
		return operation{}, fmt.Errorf("operation %q is not METHOD /path/{param}, with one of %s", text, strings.Join(methods, ", "))
	}
	path, query, _ := strings.Cut(words[1], "?")
	if strings.ContainsAny(query, "{}") {
		return operation{}, fmt.Errorf("operation %q has a {param} in its query: only the path takes them", text)
	}
	return operation{method: words[0], path: path, query: query}, nil
}

// fill returns the URL for these parameters, and the body if the method has one.
func (o operation) fill(base *url.URL, frozen jsontext.Value) (target string, body []byte, err error) {
	all, err := splitParameters(frozen)
	if err != nil {
		return "", nil, err
	}
	path, rest, err := o.fillPath(all)
	if err != nil {
		return "", nil, err
	}
	query := joinQuery(base.RawQuery, o.query)
	switch {
	case o.method == http.MethodGet || o.method == http.MethodDelete:
		if query, err = o.extendQuery(query, rest); err != nil {
			return "", nil, err
		}
	case len(rest) == len(all):
		body = frozen
	default:
		body = joinParameters(rest)
	}
	origin := url.URL{Scheme: base.Scheme, Host: base.Host}
	target = origin.String() + strings.TrimSuffix(base.EscapedPath(), "/") + path
	if query != "" {
		target += "?" + query
	}
	return target, body, nil
}

// fillPath returns the escaped path, and the parameters that it did not use.
func (o operation) fillPath(all []parameter) (string, []parameter, error) {
	var path strings.Builder
	rest := slices.Clone(all)
	for template := o.path; ; {
		literal, after, opened := strings.Cut(template, "{")
		name, after, closed := strings.Cut(after, "}")
		if opened != closed || strings.Contains(literal, "}") {
			return "", nil, fmt.Errorf("the braces in %q do not pair up: write /path/{param}", o.path)
		}
		path.WriteString(escapeLiteral(literal))
		if !opened {
			return path.String(), rest, nil
		}
		named := func(p parameter) bool { return p.name == name }
		i := slices.IndexFunc(all, named)
		if i < 0 {
			return "", nil, fmt.Errorf("path parameter %q is missing: send it", name)
		}
		text, ok := scalarText(all[i].value)
		switch {
		case !ok:
			return "", nil, fmt.Errorf("path parameter %q is not a string, a number or a boolean: send one of those", name)
		case text == "" || text == "." || text == "..":
			return "", nil, fmt.Errorf("path parameter %q is %q, which would name another path: send a real id", name, text)
		}
		path.WriteString(escape(text))
		rest, template = slices.DeleteFunc(rest, named), after
	}
}

// escape leaves only unreserved characters. [url.PathEscape] would keep the colon of /orders/7:cancel.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// escapeLiteral escapes what a path cannot hold. Given one such character, net/url would escape the whole path afresh
// from its decoded form, and a parameter's %2F would become a slash.
func escapeLiteral(literal string) string {
	var escaped strings.Builder
	for _, r := range literal {
		if strings.ContainsRune("/%!$&'()*+,;=:@", r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(escape(string(r)))
		}
	}
	return escaped.String()
}

func (o operation) extendQuery(fixed string, parameters []parameter) (string, error) {
	reserved, err := url.ParseQuery(fixed)
	if err != nil {
		return "", fmt.Errorf("the query in the operation does not parse: %w", err)
	}
	pairs := []string{fixed}
	for _, p := range parameters {
		for name := range reserved {
			if sameKey(name, p.name) {
				return "", fmt.Errorf("parameter %q is fixed by the connector's url or the operation: leave it out", p.name)
			}
		}
		values, err := queryValues(p.value)
		if err != nil {
			return "", fmt.Errorf("parameter %q: %w", p.name, err)
		}
		if len(values) == 0 && o.method == http.MethodDelete {
			return "", fmt.Errorf("parameter %q is null or an empty list, and a DELETE without it could reach more than "+
				"was meant: give it a value or leave it out", p.name)
		}
		for _, value := range values {
			pairs = append(pairs, escape(p.name)+"="+escape(value))
		}
	}
	return joinQuery(pairs...), nil
}

// keyFolder maps a query key as PHP does.
var keyFolder = strings.NewReplacer(".", "_", " ", "_")

// sameKey reports whether a service could take two query keys for one: some ignore case, and some read a[] or a[b]
// as a new value for a.
func sameKey(a, b string) bool {
	fold := func(key string) string {
		key, _, _ = strings.Cut(strings.TrimSpace(key), "\x00")
		return strings.TrimSuffix(strings.ToLower(keyFolder.Replace(key)), "[]") + "["
	}
	a, b = fold(a), fold(b)
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func joinQuery(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "&")
}
