package trail

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// payloadMember is what an export may add to a row beside its hash: the payload's exact text.
const payloadMember = "payload_body"

// WithPayload adds a payload to an exported line.
func WithPayload(line []byte, text string) []byte {
	line = append(line[:len(line)-1:len(line)-1], `,"`+payloadMember+`":`...)
	line, _ = jsontext.AppendQuote(line, text)
	return append(line, '}')
}

// withoutPayload checks the payload that a line carries, if any, and returns the line without it.
func withoutPayload(line []byte) ([]byte, error) {
	if !bytes.Contains(line, []byte(`"`+payloadMember+`"`)) {
		return line, nil
	}
	var (
		members map[string]jsontext.Value
		row     Row
		text    string
	)
	if json.Unmarshal(line, &members) != nil || members[payloadMember] == nil {
		return line, nil
	}
	if json.Unmarshal(line, &row) != nil || json.Unmarshal(members[payloadMember], &text) != nil || !row.Covers(text) {
		return nil, errors.New("its payload does not match its digest: one of them was changed")
	}
	if err := row.CheckDigest(text); err != nil {
		return nil, err
	}
	delete(members, payloadMember)
	return json.Marshal(members)
}
