// Package architecture_test holds the import graph to the layout in docs/architecture.md.
package architecture_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/countersign-gate/countersign/internal/"

var (
	agentSide = []string{"agentapi", "mcp", "gate"}
	// beyondAgents is what the agents' side must not reach, by any route.
	beyondAgents = []string{"dispatch", "secret", "inbox", "admin", "account", "delegation"}
	pure         = []string{"approval", "policy", "action", "workspace", "trail"}
	// impure matches the standard packages that reach outside the process.
	impure = regexp.MustCompile(`^(os|os/.*|net|net/http.*|net/smtp|syscall|database/.*|log|log/.*|io/ioutil|math/rand.*|crypto/rand)$`)
	// forbiddenNames are the clock for pure packages, and the store's full handle for the agents' side.
	clockNames  = []string{"time.Now", "time.Since", "time.Until", "time.After", "time.Sleep"}
	handleNames = []string{"store.Store", "store.Tx", "store.Open"}
)

type pkg struct {
	imports []string
	// names holds every selector on a bare identifier, such as time.Now.
	names map[string]bool
}

// read parses the non-test code under internal/. A package's own internal packages count as part of it.
func read(t *testing.T, tree fs.FS) map[string]*pkg {
	t.Helper()
	graph := map[string]*pkg{}
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		top, _, _ := strings.Cut(name, "/")
		if graph[top] == nil {
			graph[top] = &pkg{names: map[string]bool{}}
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			graph[top].imports = append(graph[top].imports, imported)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				graph[top].names[fmt.Sprint(selector.X)+"."+selector.Sel.Name] = true
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func ours(p *pkg) (names []string) {
	for _, imported := range p.imports {
		if rest, ok := strings.CutPrefix(imported, module); ok {
			top, _, _ := strings.Cut(rest, "/")
			names = append(names, top)
		}
	}
	return names
}

func reach(graph map[string]*pkg, from string, seen map[string]bool) map[string]bool {
	if !seen[from] && graph[from] != nil {
		seen[from] = true
		for _, next := range ours(graph[from]) {
			reach(graph, next, seen)
		}
	}
	return seen
}

// levels reads the layout table of the architecture page, from the top down.
func levels(t *testing.T) map[string]int {
	t.Helper()
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	levels := map[string]int{}
	for _, row := range regexp.MustCompile("(?m)^\\| (\\d+) \\| `(\\w+)` \\|").FindAllStringSubmatch(string(page), -1) {
		levels[row[2]], _ = strconv.Atoi(row[1])
	}
	return levels
}

func violations(graph map[string]*pkg, level map[string]int) (found []string) {
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	for name, p := range graph {
		if _, listed := level[name]; !listed {
			report("%s is not on the architecture page", name)
		}
		for _, imported := range ours(p) {
			if imported != name && level[imported] <= level[name] {
				report("%s imports %s, which is not below it", name, imported)
			}
			if imported == "secret" && name != "server" && name != "dispatch" {
				report("%s imports secret", name)
			}
		}
	}
	for name := range level {
		if graph[name] == nil {
			report("%s is on the architecture page, but does not exist", name)
		}
	}
	uses := func(name string, forbidden []string) {
		for _, selector := range forbidden {
			if graph[name].names[selector] {
				report("%s uses %s", name, selector)
			}
		}
	}
	for _, door := range agentSide {
		uses(door, handleNames)
		for _, target := range beyondAgents {
			if reach(graph, door, map[string]bool{})[target] {
				report("%s can reach %s", door, target)
			}
		}
		if reach(graph, "dispatch", map[string]bool{})[door] {
			report("dispatch can reach %s", door)
		}
	}
	for _, root := range pure {
		for name := range reach(graph, root, map[string]bool{}) {
			uses(name, clockNames)
			for _, imported := range graph[name].imports {
				if impure.MatchString(imported) {
					report("%s does I/O through %s", name, imported)
				}
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheLayoutHolds(t *testing.T) {
	for _, violation := range violations(read(t, os.DirFS("..")), levels(t)) {
		t.Error(violation)
	}
}

func TestABadImportIsCaught(t *testing.T) {
	sound := read(t, os.DirFS(".."))
	for _, c := range []struct{ in, code, want string }{
		{"agentapi", `import _ "` + module + `inbox"`, "agentapi can reach inbox"},
		{"decide", `import _ "` + module + `secret"`, "gate can reach secret"},
		{"gate", `import _ "` + module + `dispatch"`, "gate can reach dispatch"},
		{"dispatch", `import _ "` + module + `gate"`, "dispatch can reach gate"},
		{"gate", `var full *store.Tx`, "gate uses store.Tx"},
		{"policy", `import _ "net/http"`, "policy does I/O through net/http"},
		{"policy", `var now = time.Now()`, "policy uses time.Now"},
		{"store", `import _ "` + module + `audit"`, "store imports audit, which is not below it"},
	} {
		bad := read(t, fstest.MapFS{c.in + "/bad.go": {Data: []byte("package bad\n" + c.code)}})[c.in]
		bad.imports = append(bad.imports, sound[c.in].imports...)
		graph := maps.Clone(sound)
		graph[c.in] = bad
		if found := violations(graph, levels(t)); !slices.Contains(found, c.want) {
			t.Errorf("%s in %s: got %q, want %q", c.code, c.in, found, c.want)
		}
	}
}
