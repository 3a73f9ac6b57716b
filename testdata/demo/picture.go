// Picture turns a terminal's output, on the standard input, into an SVG image. `make demo-picture` runs it.
package main

import (
	"fmt"
	"html"
	"io"
	"log"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	columns                 = 120
	cellWidth, cellHeight   = 8, 17
	margin                  = 20
	background, defaultText = "#16181d", "#c9d1d9"
)

var colours = map[string]string{"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "34": "#79c0ff", "35": "#d2a8ff", "36": "#76e3ea"}

// piece matches a change of style, or else one character.
var piece = regexp.MustCompile(`(?s)\x1b\[([0-9;]*)m|.`)

func main() {
	output, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	var body, run strings.Builder
	row, column, widest, colour, weight := 1, 0, 0, defaultText, "normal"
	// Each run of one style is placed and stretched to its cells, so columns line up in any font.
	flush := func() {
		text := strings.TrimLeft(run.String(), " ")
		start := column - utf8.RuneCountInString(text)
		text = strings.TrimRight(text, " ")
		if cells := utf8.RuneCountInString(text); cells > 0 {
			fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" textLength=\"%d\" fill=%q font-weight=%q>%s</text>\n", margin+start*cellWidth,
				margin+row*cellHeight-4, cells*cellWidth, colour, weight, strings.ReplaceAll(html.EscapeString(text), " ", "\u00a0"))
			widest = max(widest, start+cells)
		}
		run.Reset()
	}
	for _, match := range piece.FindAllStringSubmatch(strings.TrimSpace(string(output))+"\n", -1) {
		if match[0][0] == '\x1b' {
			flush()
			for code := range strings.SplitSeq(match[1], ";") {
				switch {
				case code == "0" || code == "" || code == "22":
					colour, weight = defaultText, "normal"
				case code == "1":
					weight = "bold"
				case colours[code] != "":
					colour = colours[code]
				}
			}
			continue
		}
		if match[0] == "\n" || column == columns && match[0] != " " {
			flush()
			row, column = row+1, 0
		}
		if match[0] != "\n" && column < columns {
			run.WriteString(match[0])
			column++
		}
	}
	width, height := 2*margin+widest*cellWidth, 2*margin+(row-1)*cellHeight
	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-size="13.3"
 font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace">
<title>The output of make demo: Nozzle resets one of three hosts</title>
<rect width="100%%" height="100%%" rx="8" fill=%[3]q/>
%[4]s</svg>
`, width, height, background, &body)
}
