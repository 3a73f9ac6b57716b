// Package report shows a run: as Ansible's text, and in its other formats. Each report is an event.Sink, and knows
// the run from events alone.
package report

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fatih/color"
	"golang.org/x/term"

	"nozzle/runner/compat"
	"nozzle/runner/event"
	"nozzle/runner/source"
)

// flushDelay is how long output may wait for more, so that thousands of quick lines are not a write each.
const flushDelay = 15 * time.Millisecond

// Ansible's colours.
const (
	plain            color.Attribute = color.Reset
	colorOK                          = color.FgGreen
	colorChanged                     = color.FgYellow
	colorSkipped                     = color.FgCyan
	colorError                       = color.FgRed
	colorUnreachable                 = color.FgHiRed
	colorWarning                     = color.FgHiMagenta
	colorVerbose                     = color.FgBlue
	colorDebug                       = color.FgHiBlack
)

// Display is standard output and error, shared by every report. It is safe for concurrent use.
type Display struct {
	// Colour turns colours on. Log, if set, gets a copy of every line.
	Colour bool
	Log    io.Writer
	// Behaviour selects the prefix of errors.
	Behaviour compat.Behaviour

	mu       sync.Mutex
	out      *bufio.Writer
	monitor  *monitoredWriter
	errOut   io.Writer
	columns  int
	flushing bool
	warned   map[string]bool
	// screen is standard output if that is a terminal that can erase a line.
	screen *os.File
	// statusShown says that the cursor is on the status line, and statusBarred that none may be drawn now.
	statusShown, statusBarred bool
}

// NewDisplay makes a display. It uses colour on a terminal.
func NewDisplay(out, errOut io.Writer) *Display {
	d := &Display{errOut: errOut, columns: 79, warned: map[string]bool{}, monitor: newMonitoredWriter(out)}
	d.out = bufio.NewWriterSize(d.monitor, 64<<10)
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			d.columns, d.Colour = max(d.columns, width-1), os.Getenv("TERM") != "dumb"
			if d.Colour {
				d.screen = file
			}
		}
	}
	return d
}

// Println shows a line of text.
func (d *Display) Println(text string) { d.print(plain, text) }

func (d *Display) print(shade color.Attribute, text string) {
	text = printable(text)
	d.write(d.paint(shade, text), text)
}

// write shows text that is already safe and coloured; bare is the same without colours.
func (d *Display) write(text, bare string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.log(bare)
	d.eraseStatus()
	d.out.WriteString(text)
	d.out.WriteByte('\n')
	if !d.flushing {
		d.flushing = true
		time.AfterFunc(flushDelay, d.Flush)
	}
}

func (d *Display) printError(shade color.Attribute, text string) {
	text = printable(text)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.log(text)
	d.eraseStatus()
	d.out.Flush()
	fmt.Fprintln(d.errOut, d.paint(shade, text))
}

// printTrace prints a trace line. One that only log_verbosity asked for is written to the log alone.
func (d *Display) printTrace(trace event.Trace, verbosity int) {
	line := "<" + trace.Host + "> " + trace.Text
	if verbosity >= event.TraceVerbosity {
		d.print(colorVerbose, line)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.log(printable(line))
}

func (d *Display) log(text string) {
	if d.Log != nil {
		now := time.Now().Format("2006-01-02 15:04:05,000")
		fmt.Fprintf(d.Log, "%s p=%d u=%s n=ansible | %s\n", now, os.Getpid(), os.Getenv("USER"), strings.TrimLeft(text, "\n"))
	}
}

// Flush writes out what is waiting.
func (d *Display) Flush() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flushing = false
	d.out.Flush()
}

// Close writes out what is waiting, and takes the status line away for good.
func (d *Display) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.eraseStatus()
	d.statusBarred = true
	d.out.Flush()
}

// Data writes bytes that the user asked for, such as a decrypted file, as they are. They are never logged.
func (d *Display) Data(data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.out.Write(data)
	return d.out.Flush()
}

// Aside tells a person at a terminal something that a script need not hear.
func (d *Display) Aside(text string) {
	if d.screen != nil {
		d.printError(plain, text)
	}
}

// prompt shows a question, and keeps the status line away until answered is called.
func (d *Display) prompt(output io.Writer, text string) (answered func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.eraseStatus()
	d.statusBarred = true
	d.out.Flush()
	fmt.Fprint(output, printable(text))
	d.out.Flush()
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.statusBarred = false
	}
}

// Warn shows a warning, once.
func (d *Display) Warn(text string) {
	d.mu.Lock()
	seen := d.warned[text]
	d.warned[text] = true
	d.mu.Unlock()
	if !seen {
		d.printError(colorWarning, "[WARNING]: "+text)
	}
}

// Error shows an error, or each of several that are joined.
func (d *Display) Error(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		for _, each := range joined.Unwrap() {
			d.Error(each)
		}
		return
	}
	text, at, hint := source.Split(err)
	if at.File != "" {
		text += "\n  at " + at.String()
	}
	if hint != "" {
		text += "\nhint: " + hint
	}
	prefix := "ERROR! "
	if d.Behaviour.Has(compat.BracketedErrorPrefix) {
		prefix = "[ERROR]: "
	}
	d.printError(colorError, prefix+text)
}

func (d *Display) banner(title string) {
	title = strings.TrimSpace(title)
	d.Println("\n" + title + " " + strings.Repeat("*", max(3, d.columns-utf8.RuneCountInString(title))))
}

// paint colours each line by itself, since CI logs keep no colour across lines.
func (d *Display) paint(shade color.Attribute, text string) string {
	if !d.Colour || shade == plain {
		return text
	}
	brush := color.New(shade)
	brush.EnableColor()
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = brush.Sprint(line)
	}
	return strings.Join(lines, "\n")
}

// printable writes out control characters, with which a host could rewrite the screen, in JSON's way.
func printable(text string) string {
	unsafe := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == utf8.RuneError }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var safe strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if unsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Notice tells the user what is being waited for. It goes to standard error, so that it spoils no report.
func (d *Display) Notice(text string) { d.printError(colorWarning, "[NOTICE]: "+text) }
