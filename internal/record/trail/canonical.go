package trail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// link is a row's place in the chain. Members that are missing, or of the wrong type, are left zero.
type link struct {
	seq  int64
	prev []byte
}

// parsedRow is a row of any spelling, brought to the form that is hashed.
type parsedRow struct {
	link
	body []byte
	hash []byte
}

// parseRow is the definition of what is hashed; [scanCanonical] is only a short cut to the same answer.
func parseRow(text []byte) (parsedRow, error) {
	if jsontext.Value(text).Kind() != '{' {
		return parsedRow{}, errors.New("it is not a JSON object")
	}
	if err := checkTokens(text); err != nil {
		return parsedRow{}, err
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(text, &members); err != nil {
		return parsedRow{}, fmt.Errorf("it is not one JSON object: %w", err)
	}
	row := parsedRow{hash: stringIn(members["hash"]), link: link{prev: stringIn(members["prev"])}}
	if seq, err := strconv.ParseInt(string(members["seq"]), 10, 64); err == nil {
		row.seq = seq
	}
	delete(members, "hash")
	body, err := json.Marshal(members)
	if err == nil {
		err = (*jsontext.Value)(&body).Canonicalize()
	}
	if err != nil {
		return parsedRow{}, fmt.Errorf("it has no RFC 8785 form: %w", err)
	}
	row.body = body
	return row, nil
}

func stringIn(value jsontext.Value) []byte {
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return nil
	}
	return text
}

// checkTokens refuses what could be changed without changing the hash.
func checkTokens(text []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, jsontext.ErrDuplicateName):
			return errors.New("a key appears twice in it")
		case err != nil:
			return fmt.Errorf("it is not valid JSON: %w", err)
		case token.Kind() == '0':
			if n, err := strconv.ParseInt(token.String(), 10, 64); err != nil || n > maxInteger || n < -maxInteger {
				return fmt.Errorf("it holds the number %.40s, and a row holds only integers up to 2^53", token.String())
			}
		}
	}
}
