package config

// JAAS entries, tokenised as Kafka has java.io.StreamTokenizer do it. No message
// quotes a token, since any may be part of a password.

import (
	"errors"
	"slices"
	"strings"
)

type login struct {
	module  string // without its package
	options map[string]string
}

type token struct {
	text string
	mark byte // for punctuation, and 0 for a word or a string
}

func tokenise(text string) (tokens []token) {
	for text != "" {
		switch c := text[0]; {
		case c <= ' ':
			text = text[1:]
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case c == '/':
			_, text, _ = strings.Cut(text, "\n")
		case c == '"' || c == '\'':
			var quoted string
			quoted, text = cutQuoted(text[1:], c)
			tokens = append(tokens, token{text: quoted})
		case inWord(rune(c)):
			rest := strings.TrimLeftFunc(text, inWord)
			tokens, text = append(tokens, token{text: text[:len(text)-len(rest)]}), rest
		default:
			tokens, text = append(tokens, token{mark: c}), text[1:]
		}
	}

	return tokens
}

func inWord(r rune) bool {
	return r >= 0x80 || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_$.*", r)
}

// cutQuoted reads a string up to its quote or the end of the line.
func cutQuoted(text string, quote byte) (value, rest string) {
	var out strings.Builder
	i := 0
	for ; i < len(text) && text[i] != quote && text[i] != '\n' && text[i] != '\r'; i++ {
		if text[i] != '\\' || i+1 == len(text) {
			out.WriteByte(text[i])
			continue
		}
		i++
		if at := strings.IndexByte("abfnrtv", text[i]); at >= 0 {
			out.WriteByte("\a\b\f\n\r\t\v"[at])
		} else if first := text[i]; first >= '0' && first <= '7' {
			n := rune(first - '0')
			for length := 1; i+1 < len(text) && text[i+1] >= '0' && text[i+1] <= '7' && (length < 2 || length == 2 && first <= '3'); length++ {
				i++
				n = n*8 + rune(text[i]-'0')
			}
			out.WriteRune(n)
		} else {
			out.WriteByte(first)
		}
	}

	return out.String(), text[min(i+1, len(text)):]
}

// parseLogin reads the one entry that a client may have.
func parseLogin(tokens []token) (login, error) {
	if len(tokens) < 2 || !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1].text)) {
		return login{}, errors.New("a JAAS entry starts with a login module and required, requisite, sufficient or optional")
	}

	l := login{module: tokens[0].text[strings.LastIndex(tokens[0].text, ".")+1:], options: map[string]string{}}
	for tokens = tokens[2:]; len(tokens) > 0 && tokens[0].mark != ';'; tokens = tokens[3:] {
		if len(tokens) < 3 || tokens[0].mark != 0 || tokens[1].mark != '=' || tokens[2].mark != 0 {
			return l, errors.New(`JAAS options are written name="value"; quote any value with punctuation in it`)
		}
		l.options[tokens[0].text] = tokens[2].text
	}

	switch len(tokens) {
	case 0:
		return l, errors.New("the JAAS entry does not end in a semicolon; a line that goes on needs a backslash with no space after it")
	case 1:
		return l, nil
	}

	return l, errors.New("there is more than one JAAS entry, and a client takes one")
}

// parseLoginFile reads the KafkaClient section of a JAAS file.
func parseLoginFile(text string) (login, error) {
	tokens := tokenise(text)
	for i := range max(0, len(tokens)-1) {
		if end := slices.Index(tokens[i:], token{mark: '}'}); tokens[i].text == "KafkaClient" && tokens[i+1].mark == '{' && end > 0 {
			return parseLogin(tokens[i+2 : i+end])
		}
	}
	return login{}, errors.New("it has no KafkaClient section")
}
