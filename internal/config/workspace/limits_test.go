package workspace_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// repeat writes the text so many times, with its number for each § and the next for each ¶.
func repeat(count int, text string) string {
	var out strings.Builder
	for i := range count {
		out.WriteString(strings.ReplaceAll(strings.ReplaceAll(text, "§", fmt.Sprint(i)), "¶", fmt.Sprint(i+1)))
	}
	return out.String()
}

func actionWith(keys string) string {
	return "actions: {x: {connector: c, operation: POST /x, risk: write, " + keys + "}}\n"
}

// A stored file that is over a limit still loads, and the action that is over it takes no parameters.
func TestAFileThatIsTooMuchToCompileIsRefusedAndFailsClosed(t *testing.T) {
	for name, c := range map[string][2]string{
		"aliases":           {"schema: {x-0: &a0 {}" + repeat(5, ", x-¶: &a¶ {allOf: ["+strings.Repeat("*a§,", 7)+"]}") + ", properties: {v: *a5}}", "limit of 10000 subschemas"},
		"stray references":  {"schema: {allOf: [" + repeat(3000, "{$ref: '#/x-d'},") + "], x-d: {}}", "actions is too much to load"},
		"a fan of defaults": {"schema: {properties: {v: {default: 1, $ref: '#/$defs/d0'}}, $defs: {" + repeat(40, "d§: {allOf: [{$ref: '#/$defs/d¶'}, {$ref: '#/$defs/d¶'}]}, ") + "d40: {}}}", "actions is too much to load"},
		"a vast pattern":    {"schema: {properties: {v: {pattern: '" + strings.Repeat("a{1000}", 2300) + "'}}}", "actions is too much to load"},
		"a doubling type":   {"summary: 'string(size([1]" + strings.Repeat(".map(a, {a: a})", 30) + "))'", "limit of 64 lists and maps"},
		"a long expression": {"summary: params.a" + strings.Repeat(" + params.a", 5000), "limit of 32768 bytes"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file := loadAsIs(t, oneConnector+actionWith(c[0]))
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 100<<20 {
			t.Errorf("%s: took %d MB", name, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
		wantError(t, name, file.CheckSince(nil), c[1])
		if err := file.CheckSince(file); err != nil {
			t.Errorf("%s, unchanged: %v", name, err)
		}
		_, err := check(file, "x", `{"a":""}`)
		wantError(t, name, err, "limit of")
	}
}

func TestTextThatIsTooMuchToParseIsRefused(t *testing.T) {
	for _, text := range []string{
		"x: [" + strings.Repeat("a,", 150_000) + "]",
		"x: [" + strings.Repeat(`"a":b,`, 75_000) + "]",
		"x: [" + strings.Repeat(`a:{},`, 50_000) + "]",
		"x:\n" + strings.Repeat("-\n", 150_000),
		strings.Repeat("---\nx: ["+strings.Repeat("a,", 1000)+"]\n", 150),
		strings.Repeat("...\n~\n", 150_001),
	} {
		_, err := workspace.LoadSent(workspace.Source{Name: "w", Data: []byte(text)})
		wantError(t, text[:10], err, "limit of 150000 keys, items")
	}
	_, err := workspace.LoadSent(workspace.Source{Name: "w", Data: []byte("x:\n" + strings.Repeat("- ", 9000) + "a\n" + strings.Repeat(" #\n#\n", 1000) + "y: [")})
	wantError(t, "deep, and then comments", err, "w:2:1: the file is nested deeper")
}

func TestParsingTakesMemoryInProportionToTheText(t *testing.T) {
	for _, text := range []string{
		"x: {" + repeat(20_000, "k§, ") + "}",
		`x: "` + strings.Repeat(" \t", 20_000) + `a"`,
		"x: " + strings.Repeat("{"+strings.Repeat("k", 500)+": ", 90) + "[" + strings.Repeat("1, ", 20_000) + "]" + strings.Repeat("}", 90),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := workspace.LoadSent(workspace.Source{Name: "w", Data: []byte(text)})
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 40<<20 {
			t.Errorf("%s: took %d MB", text[:10], (after.TotalAlloc-before.TotalAlloc)>>20)
		}
		wantError(t, text[:10], err, `unknown key "x"`)
	}
}

// The text in which a member sees placeholders resolves to the file that it came from.
func FuzzPlaceholders(f *testing.F) {
	f.Add(oneConnector)
	f.Add("version: 1\nworkspace: {id: a}\nconnectors:\n  m:\n    type: mcp # was /srv/data1234\n    command: [server, &p /srv/data1234, *p]\n    env:\n      A: |-\n        b\n  h: {type: http, url: 'https://x.example/a?b=c'}\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := load(text)
		if err != nil || file.HasPlaceholders() {
			return
		}
		shown, err := file.Redacted()
		if err == nil {
			shown, err = shown.Resolve(file)
		}
		if err != nil || !shown.SameOperatorPart(file) {
			t.Fatalf("it resolves to something else: %v", err)
		}
	})
}
