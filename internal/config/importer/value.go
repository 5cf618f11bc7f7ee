package importer

import (
	"regexp"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

var secretForm = regexp.MustCompile(`^\{\s*(env|file):\s*(.*?)\s*\}$`)

// valueOf reads a word of the command line, where a secret is written as it is in the file.
func valueOf(word string) workspace.Value {
	switch parts := secretForm.FindStringSubmatch(word); {
	case parts == nil || parts[2] == "":
		return workspace.Value{Literal: word}
	case parts[1] == "env":
		return workspace.Value{Env: parts[2]}
	default:
		return workspace.Value{File: parts[2]}
	}
}

// variableOf reads NAME, which passes that variable on, or NAME=value.
func variableOf(entry string) (name string, value workspace.Value) {
	name, word, hasValue := strings.Cut(entry, "=")
	if !hasValue {
		return name, workspace.Value{Env: name}
	}
	return name, valueOf(word)
}

func valueNode(v workspace.Value) *node {
	switch {
	case v.Env != "":
		return mapping(pair("env", text(v.Env)))
	case v.File != "":
		return mapping(pair("file", text(v.File)))
	}
	return text(v.Literal)
}

// commandLineHint says how to do on the command line what a problem says to do in the file.
func commandLineHint(err error) string {
	switch problem := describe(err); {
	case strings.Contains(problem, "insecure: true"):
		return "\non the command line, that is --insecure"
	case strings.Contains(problem, "{env"):
		return "\non the command line, export it, and write '{env: NAME}' for an argument or --url, or --env NAME for a variable"
	}
	return ""
}
