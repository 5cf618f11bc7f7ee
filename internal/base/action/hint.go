package action

// ReadOnlyHint is what an MCP server's list says of whether a tool only reads.
type ReadOnlyHint int

// The hints. HintUnseen is for a tool that was not listed, and HintAbsent for one that was, and does not say.
const (
	HintUnseen ReadOnlyHint = iota
	HintAbsent
	HintTrue
	HintFalse
)
