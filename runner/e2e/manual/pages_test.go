package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

const root = "../../.."

// page is a Markdown file, split at its fences.
type page struct {
	path, prose, code string
}

func readPage(t *testing.T, path string) page {
	var parts [2]string
	for i, part := range regexp.MustCompile("(?m)^ *```.*$").Split(lab.Read(t, path), -1) {
		parts[i%2] += part
	}
	return page{path, parts[0], parts[1]}
}

func pages(t *testing.T) (all []page) {
	for _, pattern := range []string{"/*.md", "/docs/*.md"} {
		paths, err := filepath.Glob(root + pattern)
		lab.Must(t, err)
		for _, path := range paths {
			all = append(all, readPage(t, path))
		}
	}
	return all
}

// captures lists what the pattern's first group matches.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// anchors are the names that GitHub gives to the headings.
func (p page) anchors() (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN_ -]`)
	for _, heading := range captures(`(?m)^#+ (.*)$`, p.prose) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return names
}

func TestLinks(t *testing.T) {
	checked := 0
	for _, p := range pages(t) {
		for _, link := range captures(`\]\(([^):\s]+)\)`, regexp.MustCompile("`[^`\n]*`").ReplaceAllString(p.prose, "")) {
			checked++
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s: %s names no heading", p.path, link)
			}
		}
	}
	if checked == 0 {
		t.Error("found no link")
	}
}

func TestMakeTargets(t *testing.T) {
	if _, err := exec.LookPath("make"); err != nil {
		t.Skip("needs make")
	}
	var targets []string
	for _, p := range pages(t) {
		targets = slices.Concat(targets, captures("`(?:sudo )?make ([a-z][\\w-]*)", p.prose), captures(`(?m)(?:^|&&|\$) *(?:sudo )?make ([a-z][\w-]*)`, p.code))
	}
	if targets == nil {
		t.Error("found no target")
	}
	for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		lab.Output(t, "make", "-n", "-C", root, target)
	}
}
