package workspace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// SeenLine matches the comment in which import notes what it offered for one operation: the digests of its
// description, its schema and its risk, and the operation.
var SeenLine = regexp.MustCompile(`^# seen (\w{16}) (\w{16}) (\w{16}) (".*")$`)

// distrustedRisk is the digest of the risk that import offers for a tool that is not marked read-only.
const distrustedRisk = "71d1438b448be6a3"

// Tool names one tool of an MCP connector.
type Tool struct{ Connector, Name string }

// ToolOf returns the MCP tool that an action calls, if the file takes the call for a plain read.
func (f *File) ToolOf(name string) (_ Tool, isRead bool) {
	a := f.Actions[name]
	if a == nil || f.Connectors[a.Connector] == nil || f.Connectors[a.Connector].Type != MCP {
		return Tool{}, false
	}
	return Tool{a.Connector, a.Operation}, action.Facts{Risks: a.Risks, Floor: a.Floor}.OnlyReads()
}

// ReadTools returns the MCP tools that some action takes for a plain read.
func (f *File) ReadTools() map[Tool]bool {
	tools := map[Tool]bool{}
	for name := range f.Actions {
		if tool, isRead := f.ToolOf(name); isRead {
			tools[tool] = true
		}
	}
	return tools
}

// ImportedAsRead reports whether a tool said that it was read-only when it was imported.
func (f *File) ImportedAsRead(tool Tool) bool { return f.importedReads[tool] }

var connectorKey = regexp.MustCompile(`^\s+connector: "?([\w-]+)"?\s*$`)

// noteImports reads import's own notes, which end the file that holds a connector's actions.
func (f *File) noteImports() {
	f.importedReads = map[Tool]bool{}
	reads, connectors := f.ReadTools(), map[string]bool{}
	if len(reads) == 0 {
		return
	}
	// pending holds, by the name of a tool, the connectors at which it is a read that no note has covered.
	pending := map[string][]string{}
	for tool := range reads {
		pending[tool.Name] = append(pending[tool.Name], tool.Connector)
	}
	for line := range strings.Lines(string(f.text)) {
		line = strings.TrimRight(line, "\r\n")
		if line == "---" {
			connectors = map[string]bool{}
		} else if key := connectorKey.FindStringSubmatch(line); key != nil {
			connectors[key[1]] = true
		} else if seen := SeenLine.FindStringSubmatch(line); seen != nil && seen[3] != distrustedRisk {
			name, _ := strconv.Unquote(seen[4])
			pending[name] = slices.DeleteFunc(pending[name], func(connector string) bool {
				if connectors[connector] {
					f.importedReads[Tool{connector, name}] = true
				}
				return connectors[connector]
			})
		}
	}
}
