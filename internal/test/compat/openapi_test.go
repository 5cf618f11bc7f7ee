package compat_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func openAPI(t *testing.T) string {
	return Start(t, File).Client("").Get("/openapi.json").Want(200).Body
}

type (
	document struct {
		Paths      map[string]map[string]operation `json:"paths"`
		Components struct {
			Schemas map[string]*schema `json:"schemas"`
		} `json:"components"`
	}
	operation struct {
		ID         string `json:"operationId"`
		Parameters []struct {
			Name     string  `json:"name"`
			Required bool    `json:"required"`
			Schema   *schema `json:"schema"`
		} `json:"parameters"`
		RequestBody body            `json:"requestBody"`
		Responses   map[string]body `json:"responses"`
	}
	body struct {
		Required bool `json:"required"`
		Content  map[string]struct {
			Schema *schema `json:"schema"`
		} `json:"content"`
	}
	schema struct {
		Ref        string             `json:"$ref"`
		Type       jsontext.Value     `json:"type"`
		Default    jsontext.Value     `json:"default"`
		Enum       []string           `json:"enum"`
		Required   []string           `json:"required"`
		Properties map[string]*schema `json:"properties"`
		Items      *schema            `json:"items"`
		OneOf      []*schema          `json:"oneOf"`
	}
)

// terms is a document as sentences: what the server offers, and what it demands of each place in a request.
type terms struct {
	schemas map[string]*schema
	offers  map[string]bool
	demands map[string]string
}

func termsOf(t *testing.T, text string) terms {
	var d document
	Must(t, json.Unmarshal([]byte(text), &d))
	all := terms{d.Components.Schemas, map[string]bool{}, map[string]string{}}
	for route, methods := range d.Paths {
		for method, op := range methods {
			place := strings.ToUpper(method) + " " + route
			all.offers[place], all.offers[place+" is called "+op.ID] = true, true
			for _, parameter := range op.Parameters {
				all.add(place+" ?"+parameter.Name, parameter.Schema, true)
				if parameter.Required {
					all.demands[place+" ?"+parameter.Name] = place
				}
			}
			if op.RequestBody.Required {
				all.demands[place+" body"] = place
			}
			for mediaType, content := range op.RequestBody.Content {
				all.add(place+" "+mediaType, content.Schema, true)
			}
			for status, reply := range op.Responses {
				all.offers[place+" -> "+status] = true
				for mediaType, content := range reply.Content {
					all.add(place+" -> "+status+" "+mediaType, content.Schema, false)
				}
			}
		}
	}
	return all
}

func (all terms) add(place string, s *schema, inRequest bool) {
	if s == nil {
		return
	}
	all.offers[place] = true
	if s.Ref != "" {
		all.offers[place+" is called "+path.Base(s.Ref)] = true
		s = all.schemas[path.Base(s.Ref)]
	}
	for word, value := range map[string]jsontext.Value{" is ": s.Type, " defaults to ": s.Default} {
		if value.Compact() == nil {
			all.offers[place+word+string(value)] = true
		}
	}
	for _, value := range s.Enum {
		all.offers[place+" can be "+value] = true
	}
	for _, name := range s.Required {
		if inRequest {
			all.demands[place+"."+name] = place
		} else {
			all.offers[place+"."+name+" is always there"] = true
		}
	}
	for name, property := range s.Properties {
		all.add(place+"."+name, property, inRequest)
	}
	for _, choice := range s.OneOf {
		all.add(place, choice, inRequest)
	}
	all.add(place+"[]", s.Items, inRequest)
}

// breaks lists what a program that was written against the earlier terms would trip over.
func breaks(earlier, now terms) (found []string) {
	for offer := range earlier.offers {
		if !now.offers[offer] {
			found = append(found, "gone: "+offer)
		}
	}
	for demand, within := range now.demands {
		if earlier.offers[within] && earlier.demands[demand] == "" {
			found = append(found, "newly required: "+demand)
		}
	}
	slices.Sort(found)
	return found
}

func TestTheAPIBreaksOnlyWithAnUpgradeStep(t *testing.T) {
	now := termsOf(t, openAPI(t))
	eachRelease(t, func(t *testing.T, folder string) {
		for _, broken := range breaks(termsOf(t, read(t, folder, "openapi.json")), now) {
			checkBreak(t, broken)
		}
	})
}

func TestABreakOfTheAPIIsCaught(t *testing.T) {
	t.Parallel()
	now := openAPI(t)
	for _, c := range []struct{ old, changed, want string }{
		{`"/v1/usage"`, `"/v1/costs"`, "gone: POST /v1/usage"},
		{`"latency_ms":{`, `"latency":{`, "gone: POST /v1/actions -> 200 application/json.latency_ms"},
		{`"required":["email","password"]`, `"required":["email","password","workspace"]`, "newly required: POST /v1/signin application/json.workspace"},
		{`"enum":["approve","reject"]`, `"enum":["approve"]`, "answer can be reject"},
	} {
		Contains(t, fmt.Sprint(breaks(termsOf(t, now), termsOf(t, Edit(t, now, c.old, c.changed)))), c.want)
	}
	added := Edit(t, now, `"latency_ms":{`, `"region":{"type":"string"},"latency_ms":{`)
	Equal(t, "breaks by a new field", len(breaks(termsOf(t, now), termsOf(t, added))), 0)
}
