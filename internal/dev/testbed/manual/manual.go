// Package manual reads the README and the docs, so that tests can hold them to the product.
package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// A Page is what a test can check of a Markdown file.
type Page struct {
	Blocks []Block
	// Spans are the pieces of code within sentences and tables.
	Spans []string
	// Links includes images. Anchors are what a link may have after its #.
	Links, Anchors []string
}

// A Block is a fenced block of code.
type Block struct{ Language, Text string }

// Read parses a page as GitHub does.
func Read(t testing.TB, path string) (page Page) {
	t.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // Walk fails only if the callback does.
		if entering {
			page.add(node, source)
		}
		return ast.WalkContinue, nil
	})
	return page
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func (p *Page) add(node ast.Node, source []byte) {
	switch node := node.(type) {
	case *ast.FencedCodeBlock:
		p.Blocks = append(p.Blocks, Block{string(node.Language(source)), string(node.Lines().Value(source))})
	case *ast.CodeSpan:
		var span []byte
		for part := node.FirstChild(); part != nil; part = part.NextSibling() {
			span = append(span, part.(*ast.Text).Value(source)...)
		}
		p.Spans = append(p.Spans, string(span))
	case *ast.Link:
		p.Links = append(p.Links, string(node.Destination))
	case *ast.Image:
		p.Links = append(p.Links, string(node.Destination))
	case *ast.Heading:
		title := notInAnchors.ReplaceAllString(strings.ToLower(string(node.Lines().Value(source))), "")
		p.Anchors = append(p.Anchors, strings.ReplaceAll(title, " ", "-"))
	}
}

// Block gives the only block that contains the words.
func (p Page) Block(t testing.TB, words string) Block {
	t.Helper()
	var found []Block
	for _, block := range p.Blocks {
		if strings.Contains(block.Text, words) {
			found = append(found, block)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d blocks have %q", len(found), words)
	}
	return found[0]
}

// Script gives what a reader would type of a block, which may be nothing.
func (b Block) Script() string {
	switch b.Language {
	case "sh":
		return b.Text
	case "console":
		return linesAfter("$ ", b.Text)
	}
	return ""
}

// Usage gives the commands in the comment at the top of an example.
func Usage(t testing.TB, path string) string {
	t.Helper()
	example, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return linesAfter("#   ", string(example))
}

func linesAfter(prefix, text string) (lines string) {
	for line := range strings.Lines(text) {
		if rest, has := strings.CutPrefix(line, prefix); has {
			lines += rest
		}
	}
	return lines
}
