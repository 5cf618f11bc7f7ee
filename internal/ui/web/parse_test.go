package web

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func FuzzAFormLeadsOnlyWithinTheSite(f *testing.F) {
	for _, path := range []string{"/inbox?cursor=1#a", "//a.example", `/\a.example`, "/%2e%2e/a", "/\t/a.example", "http://a.example"} {
		f.Add(path)
	}
	page := &url.URL{Scheme: "https", Host: "gate.example", Path: "/under/inbox"}
	f.Fuzz(func(t *testing.T, path string) {
		for _, prefix := range []string{"", "/under"} {
			to, err := page.Parse(prefix + localPath(path))
			if err != nil || to.Host != page.Host || !strings.HasPrefix(to.Path, prefix+"/") {
				t.Errorf("%q leads to %v: %v", path, to, err)
			}
		}
	})
}

func FuzzABoxIsReadAsItWasNamed(f *testing.F) {
	f.Add("a/b", "c:%2F")
	f.Fuzz(func(t *testing.T, outer, inner string) {
		rendered := box{Kind: jsonBox, path: []string{outer, inner}}
		if read, isBox := parseBoxName(rendered.Name()); !isBox || read.Kind != jsonBox || !slices.Equal(read.path, rendered.path) {
			t.Errorf("%q is read as %+v", rendered.Name(), read)
		}
	})
}
