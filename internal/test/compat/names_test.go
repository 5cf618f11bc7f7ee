package compat_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func recordSurface(t *testing.T, folder string) {
	document := jsontext.Value(openAPI(t))
	Must(t, document.Indent())
	write(t, string(document)+"\n", folder, "openapi.json")
	write(t, strings.Join(publicNames(t), "\n")+"\n", folder, "names.txt")
}

func TestReleasedNamesRemainOrHaveAnUpgradeStep(t *testing.T) {
	names := publicNames(t)
	eachRelease(t, func(t *testing.T, folder string) {
		for name := range strings.Lines(read(t, folder, "names.txt")) {
			if !slices.Contains(names, strings.TrimSpace(name)) {
				checkBreak(t, "gone: "+strings.TrimSpace(name))
			}
		}
	})
}

func publicNames(t *testing.T) []string {
	return slices.Concat(commandNames(t), metricNames(t), clientNames(t))
}

// commandNames asks for a command's flags and subcommands as a shell's completion does.
func commandNames(t *testing.T, words ...string) []string {
	complete := func(start string) (offered []string) {
		for line := range strings.Lines(countersign(t, slices.Concat([]string{"__complete"}, words, []string{start})...)) {
			if name, _, described := strings.Cut(line, "\t"); described && name != "help" && name != "--help" && name != "--json" {
				offered = append(offered, name)
			}
		}
		return offered
	}
	command := strings.Join(append([]string{"countersign"}, words...), " ")
	names := []string{command}
	for _, flag := range complete("--") {
		names = append(names, command+" "+flag)
	}
	for _, word := range complete("") {
		if !strings.HasPrefix(word, "-") {
			names = append(names, commandNames(t, append(slices.Clip(words), word)...)...)
		}
	}
	return names
}

func metricNames(t *testing.T) (names []string) {
	w := Start(t, File)
	w.Owner.NewAgent("support", "{}").Expect(action.Succeeded, "policy.read", "orders.get", `{"order_id":"1"}`)
	var metrics string
	Eventually(t, "the outcome is counted", func() bool {
		metrics = w.Client("").Get("/metrics").Body
		return strings.Contains(metrics, "countersign_outcomes_total")
	})
	for _, found := range regexp.MustCompile(`(?m)^# TYPE (countersign_.*)`).FindAllStringSubmatch(metrics, -1) {
		names = append(names, "metric "+found[1])
	}
	return names
}

// clientNames lists what the Go client exports, with its types.
func clientNames(t *testing.T) (names []string) {
	paths, err := filepath.Glob("../../../client/*.go")
	Must(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		Must(t, err)
		if file.Name.Name != "client" || !ast.FileExports(file) {
			continue
		}
		owner := ""
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if owner = ""; node.Recv != nil {
					owner = "(" + types.ExprString(node.Recv.List[0].Type) + ")."
				}
				names = append(names, fmt.Sprint("client.", owner, node.Name, " ", types.ExprString(node.Type)))
				return false
			case *ast.TypeSpec:
				owner = node.Name.Name
				names = append(names, "client."+owner)
			case *ast.Field:
				for _, name := range node.Names {
					names = append(names, fmt.Sprint("client.", owner, ".", name, " ", types.ExprString(node.Type)))
				}
			case *ast.ValueSpec:
				names = append(names, "client."+node.Names[0].Name)
			}
			return true
		})
	}
	return names
}
