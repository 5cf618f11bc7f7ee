package trail

import (
	"bytes"
	"unicode/utf8"
)

// scanCanonical recognises, without allocating, a body that is already in RFC 8785 form and has no hash member. It
// knows only the shapes that [Row.Seal] commonly writes: false means "ask [parseRow]", not "broken".
func scanCanonical(body []byte) (link, bool) {
	s := scanner{text: body}
	ok := s.object(true) && s.at == len(body) && utf8.Valid(body)
	return s.link, ok
}

type scanner struct {
	text []byte
	at   int
	link link
}

func (s *scanner) take(literal string) bool {
	end := s.at + len(literal)
	if end > len(s.text) || string(s.text[s.at:end]) != literal {
		return false
	}
	s.at = end
	return true
}

// object reads the row itself, or an object of strings inside it.
func (s *scanner) object(isRow bool) bool {
	if !s.take("{") {
		return false
	}
	var last []byte
	for {
		key, ok := s.key()
		if !ok || bytes.Compare(last, key) >= 0 || !s.take(":") {
			return false
		}
		last = key
		if isRow {
			ok = s.member(key)
		} else {
			ok = s.quoted()
		}
		if !ok {
			return false
		}
		if !s.take(",") {
			return s.take("}")
		}
	}
}

func (s *scanner) member(key []byte) (ok bool) {
	switch string(key) {
	case "hash":
		return false
	case "seq":
		s.link.seq, ok = s.positive()
		return ok
	case "prev":
		s.link.prev, ok = s.key()
		return ok
	}
	if s.at == len(s.text) {
		return false
	}
	switch s.text[s.at] {
	case '"':
		return s.quoted()
	case '{':
		return s.object(false)
	case '[':
		return s.list()
	case 't':
		return s.take("true")
	default:
		_, ok = s.positive()
		return ok
	}
}

func (s *scanner) list() bool {
	s.at++
	for s.quoted() {
		if !s.take(",") {
			return s.take("]")
		}
	}
	return false
}

// key reads a string of plain ASCII, for which byte order is RFC 8785's order.
func (s *scanner) key() ([]byte, bool) {
	if !s.take(`"`) {
		return nil, false
	}
	rest := s.text[s.at:]
	for i, c := range rest {
		if c == '"' {
			s.at += i + 1
			return rest[:i], true
		}
		if c < ' ' || c >= utf8.RuneSelf || c == '\\' {
			break
		}
	}
	return nil, false
}

func (s *scanner) quoted() bool {
	if !s.take(`"`) {
		return false
	}
	text := s.text
	for i := s.at; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			s.at = i + 1
			return true
		case c < ' ':
			return false
		case c == '\\':
			if i++; i == len(text) || bytes.IndexByte([]byte(`"\bfnrt`), text[i]) < 0 {
				return false
			}
		}
	}
	return false
}

func (s *scanner) positive() (int64, bool) {
	const alwaysExactDigits = 15
	var n int64
	start := s.at
	for ; s.at < len(s.text) && '0' <= s.text[s.at] && s.text[s.at] <= '9'; s.at++ {
		n = n*10 + int64(s.text[s.at]-'0')
	}
	return n, s.at > start && s.at-start <= alwaysExactDigits && s.text[start] != '0'
}
