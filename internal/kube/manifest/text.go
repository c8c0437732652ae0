package manifest

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cellactor/cellactor/commands"
)

const (
	byteOrderMark = "\uFEFF"
	// replacement stands for what a decoder could not read.
	replacement = "\uFFFD"
)

// plainText gives UTF-8 with Unix line ends and no byte order marks.
func plainText(file []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil || bytes.HasSuffix(data, []byte(replacement)) && !bytes.HasSuffix(file, []byte(replacement)) {
		return nil, commands.Refuse(commands.Invalid, "the manifest ends in the middle of a character, so it has been cut short")
	}
	// Files that were joined bring a mark each.
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + byteOrderMark} {
		if bytes.Contains(data, []byte(lineEnd)) { // ReplaceAll copies even without a match.
			data = bytes.ReplaceAll(data, []byte(lineEnd), []byte("\n"))
		}
	}
	data = bytes.TrimLeft(data, byteOrderMark)

	for offset := 0; offset < len(data); {
		r, size := utf8.DecodeRune(data[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, refuseLine(lineAt(data, offset), "the byte 0x%02X is not UTF-8 text; save the file as UTF-8", data[offset])
		}
		offset += size
	}
	return data, nil
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}
