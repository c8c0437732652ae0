package manifest

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/cellactor/cellactor/commands"
)

const byteOrderMark = "\uFEFF"

// plainText gives UTF-8 with Unix line ends and no byte order marks.
func plainText(data []byte) ([]byte, error) {
	if order, isUTF16 := utf16Order(data); isUTF16 {
		decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, commands.Refuse(commands.Invalid, "the manifest starts as UTF-16 but is not; save it as UTF-8")
		}
		data = decoded
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	// Files that were joined bring a mark each.
	data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	data = bytes.TrimLeft(data, byteOrderMark)

	for offset := 0; offset < len(data); {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			return nil, refuseLine(lineAt(data, offset), "the byte 0x%02X is not UTF-8; save the file as UTF-8", data[offset])
		}
		offset += size
	}
	return data, nil
}

// utf16Order goes by the mark, or else by the zero half of the first character.
func utf16Order(data []byte) (order unicode.Endianness, isUTF16 bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}
